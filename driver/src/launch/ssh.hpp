// Workers on hosts that the system's `ssh` reaches. They need no file in common with this one.
#pragma once

#include "launch/worker_command.hpp"

namespace callsign::driver {

Words describe_ssh_launch(const Plan& plan, const Ssh& ssh);
/// Returns the workers that answer. Throws unless that is all of them, or `keep_partial` and some.
std::vector<WorkerRecord> launch_by_ssh(const Plan& plan, const Ssh& ssh, Time deadline,
                                        const Say& say);

/// Asks each worker's host whether the worker still runs, after killing it if `kill`. Returns, for
/// each, nothing if it is gone, and otherwise what the host said.
Words confirm_gone(const std::vector<WorkerRecord>& workers, bool kill);

}  // namespace callsign::driver
