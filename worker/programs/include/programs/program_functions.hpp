#pragma once

namespace callsign::worker {

/// The argument that makes the `callsign` program an executor of other programs.
inline constexpr const char* program_executor_argument = "--program-executor";

[[noreturn]] void run_program_executor();

}  // namespace callsign::worker
