#pragma once

#include "directory/cluster_directory.hpp"

#include <set>
#include <string>
#include <vector>

namespace callsign::driver {

struct StopOutcome {
  std::size_t stopped = 0;
  /// How many records belonged to workers that were already dead.
  std::size_t stale = 0;
  /// Slurm jobs that had no worker yet.
  std::size_t cancelled = 0;
  /// A line for each worker, or set of jobs or pods, that isn't confirmed stopped.
  std::vector<std::string> problems;
  /// The names of the detached jobs that were cancelled.
  std::vector<std::string> detached{};
};

/// Stops the workers that have a record in `directory`, its pool and its jobs, and no others. A
/// private cluster has no detached jobs to cancel.
StopOutcome stop_cluster(const ClusterDirectory& directory, bool is_private = false);

/// Withdraws the records of SSH workers that are not `answering`, if their hosts say they are gone.
/// Returns their ids.
std::set<std::string> forget_dead(const ClusterDirectory& directory,
                                  const std::set<std::string>& answering);

}  // namespace callsign::driver
