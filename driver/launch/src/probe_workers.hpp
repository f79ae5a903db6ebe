#pragma once

#include "directory/cluster_directory.hpp"

#include <map>
#include <memory>

namespace callsign::driver {

/// Connects to each worker as a driver would. Returns the reason for each that doesn't answer, by
/// its id.
std::map<std::string, std::string> find_silent(const transport::ClusterKey& key,
                                               const std::vector<WorkerRecord>& workers);

/// Stays connected to a cluster's workers, so that none stops for want of a driver.
std::shared_ptr<void> keep_alive(const ClusterDirectory& directory);

}  // namespace callsign::driver
