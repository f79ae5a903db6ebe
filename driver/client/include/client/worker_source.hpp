#pragma once

#include "directory/cluster_directory.hpp"

#include <callsign/options.hpp>

namespace callsign::driver {

/// Where a driver's workers are: at fixed addresses, or wherever a directory's records say.
struct WorkerSource {
  std::vector<std::string> addresses;
  std::optional<ClusterDirectory> directory;
  /// More workers. These take the place of the directory's records of the same ids.
  std::vector<WorkerRecord> records{};
};

/// The key and the workers of the cluster that Cluster::connect is given. Throws BadOption, BadFile
/// or Unauthorized.
std::pair<transport::ClusterKey, WorkerSource> locate_cluster(const std::string& name,
                                                              const ConnectOptions& options);

}  // namespace callsign::driver
