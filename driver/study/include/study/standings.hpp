#pragma once

#include "search/history.hpp"
#include "study/entry.hpp"
#include "study/sweep_file.hpp"

namespace callsign::driver {

struct MeanAndError {
  double mean;
  /// The standard error of the mean. Empty for a single number.
  std::optional<double> standard_error;
};

/// There must be at least one number.
MeanAndError mean_of(const std::vector<double>& numbers);

/// Summarises a study's trials: the points, the counts by state and the best trial. Trial n belongs
/// to point n / repeats.
class Standings {
 public:
  Standings(const SweepFile& file, const StudyContents& contents)
      : file_(file), contents_(contents) {}

  /// Call `added` for each trial in order, and `ended` when that trial ends.
  void added(const Trial& trial);
  /// Returns whether this was the last trial of its point to end.
  bool ended(const Trial& trial);
  void clear();

  const History& history() const { return history_; }
  std::uint64_t count(TrialState state) const {
    return counts_.at(static_cast<std::size_t>(state));
  }
  std::uint64_t ended_count() const;
  bool has_reached_target() const;

  /// The best trial of the point whose mean is best, with that mean as its value.
  std::optional<Trial> best() const;
  std::optional<double> best_value() const;

 private:
  std::vector<double> values_of(std::uint64_t point) const;

  const SweepFile& file_;
  const StudyContents& contents_;
  History history_;
  std::deque<std::uint64_t> ended_of_point_;
  std::array<std::uint64_t, state_names.size()> counts_{};
  std::optional<std::uint64_t> best_trial_;
};

}  // namespace callsign::driver
