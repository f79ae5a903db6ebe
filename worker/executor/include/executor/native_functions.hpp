#pragma once

#include "executor/functions.hpp"
#include "modules/nested_calls.hpp"

#include <memory>

namespace callsign::worker {

/// The argument that makes the `callsign` program an executor.
inline constexpr const char* executor_argument = "--executor";

struct ModuleDescriptors {
  int library;
  int source;
};

/// Runs C++ modules and kernels. `descriptors_of` takes a module's index in the setup.
std::unique_ptr<Functions> make_native_functions(
    std::function<ModuleDescriptors(std::size_t)> descriptors_of);

/// Runs this process as an executor of C++ modules and kernels.
[[noreturn]] void run_native_executor(ConnectNestedCalls connect);

}  // namespace callsign::worker
