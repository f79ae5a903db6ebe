// Workers as Slurm jobs, one each, or as a step of the allocation that this process is in. They
// share the cluster's directory with this host.
#pragma once

#include "launch/slurm_queue.hpp"
#include "launch/worker_command.hpp"

namespace callsign::driver {

/// Whether the workers go in this process's allocation. What only a new job can have asks for one.
bool is_step(const Slurm& slurm);

/// The flags that every job of a user's gets: the partition and so on.
Words site_flags(const Slurm& slurm);

Words describe_slurm_launch(const Plan& plan, const Slurm& slurm);
/// Returns once all the workers answer, or for an elastic pool, the first. Otherwise cancels the
/// jobs, and throws.
std::vector<WorkerRecord> launch_on_slurm(const Plan& plan, const Slurm& slurm, Time deadline,
                                          const Say& say);

}  // namespace callsign::driver
