#pragma once

#include "launch/worker_command.hpp"

namespace callsign::driver {

/// Submits this process's command line, with `flag` in place of --detach and --driver-time, as a
/// one-CPU job of the `cluster`. That starts its workers as separate jobs. Any folder to sync is
/// read now. Returns the job's id. Throws Unreachable, or any error of `with_delivery`.
std::string submit_this_command(const WorkerOptions& workers, const Slurm& slurm,
                                const std::string& time, const ClusterDirectory& cluster,
                                const std::string& flag, const Say& say);

}  // namespace callsign::driver
