// Compiles kernels before any call: into the cache, or into a library that needs no compiler.
//
// In both functions, `wanted` selects the variants. `d=64,128` gives a constant's values, and `_`
// leaves a dimension to run time. Any other word names a kernel. By default a dtype or bool takes
// every allowed value, an int takes its default, and a dimension is left to run time.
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
