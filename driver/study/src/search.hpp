#pragma once

#include "members.hpp"
#include "trial_table.hpp"

namespace callsign::driver {

/// Decides which trial of a study comes next, and which trials stop early.
class Search {
 public:
  using MakeSampler = std::function<std::unique_ptr<Sampler>(const SweepFile&)>;

  /// Replays the stored reports into the pruner. With no `make_sampler`, it uses the file's method.
  Search(const SweepFile& file, const TrialTable& trials, MakeSampler make_sampler);

  /// A new trial, which the caller must add to the table. Empty if the study has all that it should
  /// have, or the next must wait for one that is running.
  std::optional<Entry> propose();
  /// Call this when the space has changed.
  void renew_sampler();
  /// The trials whose checkpoints others may yet continue.
  std::set<std::uint64_t> pinned();
  /// How many trials there will be, if that is known.
  std::optional<std::uint64_t> total() const;
  /// Whether a new trial gains nothing by waiting for others to end.
  bool is_non_adaptive() const;
  /// Drops the sampler, which may be Python's, once the study is closed.
  void close() {
    sampler_.reset();
    make_sampler_ = nullptr;
  }

  bool prunes() const { return pruner_.has_value(); }
  /// Returns whether the trial should stop.
  bool observe(std::uint64_t trial, Index step, const std::map<std::string, double>& metrics);
  void ended(std::uint64_t trial);

 private:
  std::optional<Entry> propose_point();
  Dict completed(const Dict& start) const;
  Members& members();

  const SweepFile& file_;
  const TrialTable& trials_;
  MakeSampler make_sampler_;
  std::unique_ptr<Sampler> sampler_;
  std::uint64_t most_points_ = UINT64_MAX;
  /// Those of `start_with` that have no trial yet.
  std::deque<Dict> starts_;
  /// A grid must be told of the points that it didn't choose.
  bool is_sampler_stale_ = false;
  std::optional<Members> members_;
  std::optional<Pruner> pruner_;
};

/// How many trials a study will have, if its sampler ends after `most_points`.
std::optional<std::uint64_t> total_trials(const SweepFile& file, const Standings& standings,
                                          std::uint64_t most_points = UINT64_MAX);

}  // namespace callsign::driver
