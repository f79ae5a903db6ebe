#pragma once

#include "directory/cluster_directory.hpp"

#include <map>

namespace callsign::driver {

/// Connects to each worker as a driver would. Returns the reason for each that doesn't answer, by
/// its id.
std::map<std::string, std::string> find_silent(const transport::ClusterKey& key,
                                               const std::vector<WorkerRecord>& workers);

}  // namespace callsign::driver
