#pragma once

namespace callsign::worker {

/// The argument that makes the `callsign` program an executor.
inline constexpr const char* executor_argument = "--executor";

/// Loads the node's modules and runs its orders, one at a time, until the node goes.
[[noreturn]] void run_executor();

}  // namespace callsign::worker
