#pragma once

#include "directory/cluster_directory.hpp"

namespace callsign::cli {

/// For a sweep whose driver is a Slurm job, which nothing takes over: ends the sweep's job if Slurm
/// no longer has its driver, and cancels a driver that is still queued for a job that has ended.
void settle_slurm_job(const ClusterDirectory& directory, const std::string& name);

}  // namespace callsign::cli
