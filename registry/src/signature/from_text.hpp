// Text has fewer types than values do. A parameter's type supplies the rest. What these functions
// can't convert they leave as it is, for check_arguments to refuse.
#pragma once

#include "signature/check.hpp"

namespace callsign {

/// Turns JSON's arrays into tensors, its keys into ints, and "NaN" and "Infinity" into floats,
/// wherever the parameter wants them. Throws SignatureMismatch for an array that is no such tensor.
Value value_from_json(const Signature& signature, const Parameter& parameter, Value json,
                      const Bindings& bindings = {});

/// The type that says how to read text for the parameter. An untyped one whose default is a bool, a
/// number or a str is read as that type is.
Type type_for_text(const Parameter& parameter);

/// Reads JSON, or else a bare word. For a str parameter, 12 is a word too. Throws SignatureMismatch
/// for a word where the default is a bool or a number, since the parameter would accept it as a
/// str.
Value value_from_text(const Signature& signature, const Parameter& parameter,
                      const std::string& text, const Bindings& bindings = {});

/// Lets a tensor that has a dtype of its own decide that of the arrays which share its variable.
void bind_dtype_of(const Parameter& parameter, const Value& value, Bindings& bindings);

}  // namespace callsign
