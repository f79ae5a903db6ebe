// The only C++ that Callsign writes: a few lines behind a module's preprocessed source. Nothing
// from a call reaches them but checked integers, booleans and dtypes.
#pragma once

#include "modules/function_table.hpp"

namespace callsign::worker {

struct KernelVariant {
  const FunctionTable::Entry* kernel;
  Variant constants;

  /// What it is declared under: the kernel's name and the constants, with spaces between.
  std::string name() const;
  /// "matmul<T, m> with T = f32, m = 3".
  std::string describe() const;
};

/// A library exports the module's own entry point if `with_module`, and these variants.
std::string trailer_for(bool with_module, const std::vector<KernelVariant>& variants);

}  // namespace callsign::worker
