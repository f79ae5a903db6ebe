// Starts workers on this host. Either all of them start, or none is left and the error is thrown.
#pragma once

#include "directory/cluster_directory.hpp"
#include "os/process.hpp"

#include <callsign/options.hpp>

namespace callsign::driver {

struct LocalWorker {
  os::Process process;
  WorkerRecord record;
};

/// Workers that write no files, and stop when this process does.
std::vector<LocalWorker> start_owned_workers(const LocalOptions& options,
                                             const transport::ClusterKey& key);
void stop_owned_workers(std::vector<LocalWorker>& workers);

/// The command of a worker that joins `directory` and outlives this process.
std::vector<std::string> detached_worker_command(const LocalOptions& options,
                                                 const ClusterDirectory& directory,
                                                 const std::string& build_id);
std::vector<WorkerRecord> start_detached_workers(const std::vector<std::string>& command,
                                                 int count);

}  // namespace callsign::driver
