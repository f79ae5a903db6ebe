#pragma once

#include "search/history.hpp"
#include "study/entry.hpp"
#include "study/sweep_file.hpp"

#include <set>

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
  /// With one metric, it is the best trial alone. With several, there is no best.
  std::vector<Trial> front() const;
  bool is_on_front(std::uint64_t point) const { return front_.contains(point); }
  std::size_t front_size() const { return front_.size(); }

 private:
  Position position_of(const Dict& params) const;
  /// Of each of the point's trials. NaN where one has none.
  std::vector<double> values_of(std::uint64_t point, const std::string& name) const;
  std::vector<double> curve_of(std::uint64_t point) const;
  void offer_to_front(std::uint64_t point);
  /// The point's best trial, with the point's means as its values.
  Trial trial_for(std::uint64_t point) const;

  const SweepFile& file_;
  const StudyContents& contents_;
  History history_;
  std::deque<std::uint64_t> ended_of_point_;
  std::array<std::uint64_t, state_names.size()> counts_{};
  /// Of two points that tie, it has the earlier, so that the order of finishing doesn't matter.
  std::set<std::uint64_t> front_;
};

}  // namespace callsign::driver
