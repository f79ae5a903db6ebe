#pragma once

namespace callsign::worker {

/// The argument that makes the `callsign` program an executor.
inline constexpr const char* executor_argument = "--executor";

/// Becomes an executor of C++ modules and kernels.
[[noreturn]] void run_native_executor();

}  // namespace callsign::worker
