#pragma once

#include "study/entry.hpp"
#include "study/sweep_file.hpp"

#include <set>

namespace callsign::driver {

/// The members of population training. Each is a series of trials, of which one runs at a time. No
/// member waits for another: it is judged by how it stood in a generation that enough have reached.
class Members {
 public:
  struct Step {
    std::size_t member;
    /// The trial whose checkpoint it continues. Empty if the member starts from nothing.
    std::optional<std::uint64_t> parent{};
    /// Empty for a first trial, whose parameters are the sampler's to choose.
    std::optional<Dict> params{};
  };

  Members(const SweepFile& file, const StudyContents& contents);

  /// Takes in the trials that have been added since the last call.
  void catch_up();
  /// The next trial of the member that is furthest behind. Empty if none is ready for one.
  std::optional<Step> next() const;
  /// The trials whose checkpoints may yet be continued.
  std::set<std::uint64_t> pinned() const;

 private:
  struct Ranked {
    double loss;
    std::size_t member;
  };

  const Entry& head_of(std::size_t member) const { return entries_[trials_[member].back()]; }
  std::vector<Ranked> ranking_of(std::uint64_t generation) const;
  std::optional<std::uint64_t> donor_from(std::size_t member, std::uint64_t generation) const;
  std::optional<std::vector<Ranked>> ranking_if_behind(std::size_t member) const;

  const SweepFile& file_;
  const Population& settings_;
  const std::deque<Entry>& entries_;
  std::size_t trials_seen_ = 0;
  /// The trials of each member, and of each generation.
  std::vector<std::vector<std::uint64_t>> trials_;
  std::map<std::uint64_t, std::vector<std::uint64_t>> generations_;
};

}  // namespace callsign::driver
