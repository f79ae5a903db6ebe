// `sweep --detach`: hands a sweep to a running cluster, to workers launched for it, or to Slurm.
#pragma once

#include "commands/target.hpp"
#include "study/sweep_file.hpp"

namespace callsign::cli {

struct DetachedSweep {
  /// The job's name. If it is empty, one is made from the function's.
  std::string name;
  const driver::SweepFile& file;
  const SweepOptions& options;
  Dict inputs;
  /// The time limit of a Slurm job that drives it.
  std::string driver_time;
};

/// The cluster that is launched for a job has this before the job's name.
inline constexpr const char* own_cluster_prefix = "job-";
std::string own_cluster_of(const std::string& job);

void detach_sweep(DetachedSweep sweep, const Target& target);

}  // namespace callsign::cli
