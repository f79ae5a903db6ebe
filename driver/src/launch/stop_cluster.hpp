#pragma once

#include "directory/cluster_directory.hpp"

#include <string>
#include <vector>

namespace callsign::driver {

struct StopOutcome {
  std::size_t stopped = 0;
  /// Records of workers that had died before.
  std::size_t stale = 0;
  /// A line for each worker on another host that did not confirm.
  std::vector<std::string> problems;
};

/// Stops the workers that have a record in `directory`, and no others.
StopOutcome stop_cluster(const ClusterDirectory& directory);

}  // namespace callsign::driver
