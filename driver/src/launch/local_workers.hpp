// Starts workers on this host. Either all of them start, or none is left and the error is thrown.
#pragma once

#include "directory/cluster_directory.hpp"
#include "os/process.hpp"

#include <callsign/options.hpp>

namespace callsign::driver {

using Command = std::vector<std::string>;

struct LocalWorker {
  os::Process process;
  WorkerRecord record;
};

/// Workers that write no files, and stop when this process does.
std::vector<LocalWorker> start_owned_workers(const LocalOptions& options,
                                             const transport::ClusterKey& key);
void stop_owned_workers(std::vector<LocalWorker>& workers);

/// The commands of workers that join `directory` and outlive this process.
std::vector<Command> detached_worker_commands(const LocalOptions& options,
                                              const ClusterDirectory& directory,
                                              const std::string& build_id);
std::vector<WorkerRecord> start_detached_workers(const std::vector<Command>& commands);

}  // namespace callsign::driver
