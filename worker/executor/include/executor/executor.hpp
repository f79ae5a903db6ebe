#pragma once

#include "executor/functions.hpp"
#include "modules/nested_calls.hpp"

namespace callsign::worker {

/// Loads the node's modules, runs its orders one at a time, and returns when it is time to exit.
/// The caller must then exit normally, with `functions` still alive. Without `connect`, its tasks
/// can make no calls of their own.
void run_executor(Functions& functions, ConnectNestedCalls connect = nullptr);

/// Whether this process was forked from an executor.
bool is_forked_from_executor();

/// Call on any change of working directory, so that it is restored before the next task.
void note_directory_change();

}  // namespace callsign::worker
