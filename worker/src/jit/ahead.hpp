// Compiles kernels before any call: into the cache, or into a library that needs no compiler.
//
// Both functions take words that say which variants are wanted. `d=64,128` gives a constant's
// values, and `_` leaves a dimension to run time. Any other word is a kernel's name. What is not
// given is every dtype and bool that is allowed, an int's default, and a run-time dimension.
#pragma once

#include "jit/toolchain.hpp"

namespace callsign::worker {

struct Warmed {
  std::string function;
  std::string constants;
  bool compiled;
  Duration time;
};

using Say = std::function<void(const std::string&)>;

/// Throws BadOption or BadFile.
void warm_cache(const Words& modules, const Words& wanted, const CompilerSettings& compiler,
                const Say& say, const std::function<void(const Warmed&)>& warmed);

/// Returns the library's bytes. Throws BadOption or BadFile.
std::string build_library(const std::string& module, const Words& wanted,
                          const CompilerSettings& compiler, const Say& say);

}  // namespace callsign::worker
