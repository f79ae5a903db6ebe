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

/// What becomes of the body of the source's CALLSIGN_MODULE.
enum class ModuleBody { left_out, registers, only_sets_up };

/// The text that follows a module's preprocessed source, to export its entry points.
std::string trailer_for(ModuleBody body, const std::vector<KernelVariant>& variants);

/// Whether that body has a statement other than a call of the registry. In doubt, it says yes.
bool does_more_than_register(std::string_view preprocessed);

}  // namespace callsign::worker
