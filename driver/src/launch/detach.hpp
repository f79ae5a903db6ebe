#pragma once

#include "launch/worker_command.hpp"

namespace callsign::driver {

/// Submits this process's own command line, less --detach and --driver-time, as a job of one CPU
/// that starts its workers as jobs of their own. A folder to sync is read now. Returns the job's
/// id. Throws Unreachable, or as `with_delivery` does.
std::string submit_this_command(const WorkerOptions& workers, const Slurm& slurm,
                                const std::string& time, const Say& say);

}  // namespace callsign::driver
