// Handles Ctrl-C and SIGTERM while a command has work under way. A second signal ends it at once.
#pragma once

#include "bounds.hpp"

#include <callsign/cluster.hpp>

#include <atomic>
#include <thread>

namespace callsign::cli {

/// While this object lives, the first signal sets `stop`.
class StopOnSignal {
 public:
  explicit StopOnSignal(std::atomic<bool>& stop);
  StopOnSignal(const StopOnSignal&) = delete;
  StopOnSignal& operator=(const StopOnSignal&) = delete;
  ~StopOnSignal();

  static inline std::atomic<int> caught = 0;

 private:
  static inline std::atomic<bool>* flag = nullptr;
  static inline std::atomic<Time> caught_at;
  static inline bool is_in_slurm_job = false;
};

/// While this object lives, the first signal cancels the cluster's calls, lets them clean up, and
/// then ends the program.
class CancelOnSignal {
 public:
  explicit CancelOnSignal(const Cluster& cluster);

  /// Never returns after a signal, so that the cancelled calls are not reported as failures.
  static void wait_if_caught();

 private:
  std::atomic<bool> is_stopped_ = false;
  StopOnSignal handler_{is_stopped_};
  std::jthread thread_;
};

}  // namespace callsign::cli
