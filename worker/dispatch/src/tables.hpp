#pragma once

#include "executor_pool.hpp"
#include "fair_queue.hpp"
#include "resource_accounts.hpp"
#include "worker_stats.hpp"

namespace callsign::worker::dispatch {

/// All of a Dispatcher's state. The functions in this folder's other headers act on it, and keep
/// none of their own.
struct Tables {
  bool draining() const { return drain_deadline.has_value(); }

  Dispatcher::Settings settings;
  Dispatcher::Effects& effects;
  ObjectStore& store;
  Time now{};
  FairQueue drivers{};
  ExecutorPool executors{settings, effects, now};
  ResourceAccounts accounts{settings.capacity};
  WorkerStats stats{};
  RecentVariants variants{};
  /// The jobs that are ranks of gangs, in any phase.
  std::vector<Jobs::iterator> ranks{};
  /// The actors that hold less than a CPU and are not yet built. They may fit when no task does.
  std::vector<Jobs::iterator> light_actors{};
  std::optional<Time> drain_deadline{};
  /// When a job last ended.
  Time last_busy{};
  bool has_open_runs = false;
};

}  // namespace callsign::worker::dispatch
