#pragma once

#include <callsign/options.hpp>

namespace callsign::driver {

/// Submits this process's own command line, less --detach and --driver-time, as a job of one CPU
/// that starts its workers as jobs of their own. Returns its id. Throws Unreachable.
std::string submit_this_command(const Slurm& slurm, const std::string& time);

}  // namespace callsign::driver
