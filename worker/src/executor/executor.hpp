#pragma once

#include "executor/functions.hpp"

namespace callsign::worker {

/// Loads the node's modules and runs its orders, one at a time, and returns when it is time to
/// exit. The caller must then end as a program does, with `functions` still alive.
void run_executor(Functions& functions);

/// Whether this process was forked from an executor.
bool is_forked_from_executor();

/// Whoever changes the working directory says so, and the next task starts in the old one.
void note_directory_change();

}  // namespace callsign::worker
