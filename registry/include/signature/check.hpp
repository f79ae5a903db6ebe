// Checks values against a signature. Each function converts its values in place where nothing is
// lost (1 to 1.0, a list to a tuple), and otherwise throws SignatureMismatch.
#pragma once

#include "signature/signature.hpp"

#include <array>

namespace callsign {

/// What each of a signature's variables stands for in one call: an extent, or a dtype's number.
class Bindings {
 public:
  static constexpr Index unbound = detail::any_extent;

  Bindings() { values_.fill(unbound); }

  Index get(VariableIndex variable) const {
    return variable == no_variable ? unbound : values_[static_cast<std::size_t>(variable)];
  }

  /// Returns false if the variable stands for something else already.
  bool bind(VariableIndex variable, Index value) {
    Index& held = values_[static_cast<std::size_t>(variable)];
    held = held == unbound ? value : held;
    return held == value;
  }

 private:
  std::array<Index, Signature::max_variables> values_;
};

/// A number, or a tensor of rank 0, as a scalar of `dtype`. Empty if it doesn't fit.
std::optional<Value> fit_scalar(const Value& value, DType dtype);

/// Returns one value for each parameter, in order, from positions, keywords and defaults.
List arrange_arguments(const Signature& signature, List positional, const Dict& keywords);

Bindings check_arguments(const Signature& signature, List& arguments);
/// For a stream, checks one of its items.
void check_result(const Signature& signature, const Bindings& bindings, Value& result);
/// Checks one argument, or a default, independently of the others.
void check_alone(const Signature& signature, const Parameter& parameter, Value& value);

/// The dtypes that a scalar or tensor type admits, given what is bound. Empty for `tensor`.
std::vector<DType> possible_dtypes(const Signature& signature, const Bindings& bindings,
                                   const Type& type);

}  // namespace callsign
