#pragma once

#include "records.hpp"

namespace callsign::worker::dispatch {

/// `age` is how long the job has been in its present state.
Dict describe_job(const Job& job, Duration age);

/// What has run on this worker, for `callsign status` and the dashboard.
class WorkerStats {
 public:
  /// Tallies go by name, so that they outlast a reload.
  Tally& tally_of(const std::string& function) { return tallies_[function]; }
  static void count_run(const Job& job, const wire::RunFacts& run, Time now);
  void count_finished() { ++finished_; }
  /// For rows that have succeeded in `time`, all together.
  void count_rows(const Job& job, std::uint32_t rows, Duration time, Time now);
  void count_failure(const Job& job, const wire::Failure& failure, Time now);

  std::uint64_t finished() const { return finished_; }
  /// The tallies of the functions that have been called.
  Dict functions() const;
  /// The latest ones, oldest first.
  List failures(Time now) const;

 private:
  std::map<std::string, Tally> tallies_;
  std::deque<std::pair<Time, Dict>> failures_;
  std::uint64_t finished_ = 0;
};

}  // namespace callsign::worker::dispatch
