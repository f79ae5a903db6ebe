#pragma once

#include "search/history.hpp"
#include "sweep/sweep_file.hpp"

#include <set>

namespace callsign::driver {

/// Decides which checkpoints a study keeps: those of unfinished trials, of the latest failures, and
/// of the best trials, or with no metric, the latest.
class CheckpointRetention {
 public:
  explicit CheckpointRetention(const SweepFile& file) : file_(&file) {}

  void saved(std::uint64_t trial, std::uint64_t bytes) { bytes_[trial] = bytes; }
  /// Call for each trial of a point once that has ended. Returns the trials whose checkpoints go.
  std::vector<std::uint64_t> ended(const Trial& trial, const Point& point);
  /// One outage can fail many trials at once, and each should be able to resume.
  void keep_failures(std::uint64_t count) { most_failures_ = std::max(most_failures_, count); }

 private:
  /// Whether its point was pruned, that point's loss and number, and the trial's loss and number.
  using Rank = std::tuple<bool, double, std::uint64_t, double, std::uint64_t>;

  bool has_too_many_latest() const;

  const SweepFile* file_;
  std::map<std::uint64_t, std::uint64_t> bytes_;
  std::set<Rank> best_;
  /// These two have the oldest first.
  std::deque<std::uint64_t> failures_;
  std::deque<std::uint64_t> latest_;
  std::uint64_t latest_bytes_ = 0;
  std::uint64_t most_failures_ = bounds::least_kept_failures;
};

}  // namespace callsign::driver
