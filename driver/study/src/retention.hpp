#pragma once

#include "trial_table.hpp"

#include <set>

namespace callsign::driver {

/// Decides which checkpoints a study keeps: those of unfinished trials, of the latest failures, and
/// of the best trials or the Pareto front. With no metric, it keeps the latest trials' instead of
/// the best.
class CheckpointRetention {
 public:
  explicit CheckpointRetention(const SweepFile& file) : file_(&file) {}

  void saved(std::uint64_t trial, std::uint64_t bytes) { bytes_[trial] = bytes; }
  /// These two return the trials whose checkpoints are to be removed. The first starts over from
  /// the stored checkpoints' sizes, since the settings may have changed, or an earlier writer may
  /// have died before it removed one.
  std::vector<std::uint64_t> restore(const TrialTable& trials,
                                     const std::map<std::uint64_t, std::uint64_t>& sizes);
  std::vector<std::uint64_t> point_ended(const TrialTable& trials, std::uint64_t point);
  /// One outage can fail many trials at once, and each should be able to resume.
  void keep_failures(std::uint64_t count) { most_failures_ = std::max(most_failures_, count); }

 private:
  /// Sorts by: whether the point was pruned or breaks a constraint, its loss and number, then the
  /// trial's loss and number.
  using Rank = std::tuple<bool, double, std::uint64_t, double, std::uint64_t>;

  void ended(const Trial& trial, const Standings& standings, std::vector<std::uint64_t>& unwanted);
  bool has_too_many_latest() const;
  void drop_worst(const Standings& standings, std::vector<std::uint64_t>& unwanted);

  const SweepFile* file_;
  std::map<std::uint64_t, std::uint64_t> bytes_;
  std::set<Rank> best_;
  /// Both queues are ordered oldest first.
  std::deque<std::uint64_t> failures_;
  std::deque<std::uint64_t> latest_;
  std::uint64_t latest_bytes_ = 0;
  std::uint64_t most_failures_ = bounds::least_kept_failures;
};

}  // namespace callsign::driver
