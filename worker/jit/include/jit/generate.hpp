// The only C++ that Callsign generates: a few lines appended to a module's preprocessed source. The
// only data from a call that reaches them are checked integers, booleans and dtypes.
#pragma once

#include "modules/function_table.hpp"

namespace callsign::worker {

struct KernelVariant {
  const FunctionTable::Entry* kernel;
  Variant constants;

  /// The name that it is registered under: the kernel's name and the constants, space-separated.
  std::string name() const;
  /// "matmul<T, m> with T = f32, m = 3".
  std::string describe() const;
};

/// How the generated code uses the body of the source's CALLSIGN_MODULE.
enum class ModuleBody { left_out, registers, only_sets_up };

/// The text that follows a module's preprocessed source, to export its entry points.
std::string trailer_for(ModuleBody body, const std::vector<KernelVariant>& variants);

/// Whether CALLSIGN_MODULE's body has any statement but `registry.add` calls. True if in doubt.
bool does_more_than_register(std::string_view preprocessed);

}  // namespace callsign::worker
