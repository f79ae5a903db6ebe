// The parts of a call that a kernel is compiled for.
#pragma once

#include "signature/check.hpp"

#include <string>
#include <vector>

namespace callsign {

/// One value for each of a kernel's constants: an integer, a bool or a dtype's number. A dimension
/// that is left to run time is `detail::any_extent`.
using Variant = std::vector<Index>;

struct KernelConstant {
  enum class Sort : std::uint8_t { dimension, integer, boolean, dtype };

  std::string name;
  Sort sort;
  VariableIndex variable;  ///< May be `no_variable`.
  std::size_t parameter;   ///< The parameter's position, if `variable` is `no_variable`.

  /// "f32", "true", "3", or "_" for a run-time dimension.
  std::string describe(Index value) const;
};

class KernelConstants {
 public:
  KernelConstants() = default;
  /// Keeps the `names` that are variables or parameters of the signature. Throws SignatureMismatch
  /// for a parameter that isn't static.
  KernelConstants(const Signature& signature, const std::vector<std::string>& names);
  /// Like the constructor, with the names taken from an expression such as "matmul<T, m>".
  static KernelConstants used_by(const Signature& signature, std::string_view instance);

  const std::vector<KernelConstant>& all() const { return all_; }

  Variant of_call(const Signature& signature, const Bindings& bindings,
                  const List& arguments) const;
  /// Binds the signature's variables to the values that `variant` fixes.
  Bindings bindings_of(const Variant& variant) const;
  /// Whether code that was compiled for `variant` can run a call of `exact`.
  bool serves(const Variant& variant, const Variant& exact) const;
  /// "T = f32, m = 3".
  std::string describe(const Variant& variant) const;

 private:
  std::vector<KernelConstant> all_;
};

}  // namespace callsign
