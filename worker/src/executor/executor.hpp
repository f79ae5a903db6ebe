#pragma once

#include "executor/functions.hpp"

namespace callsign::worker {

/// Loads the node's modules and runs its orders, one at a time, until the node goes.
[[noreturn]] void run_executor(Functions& functions);

}  // namespace callsign::worker
