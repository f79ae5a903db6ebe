// Converts text and JSON to arguments. Text has fewer types than values do, so the parameter's type
// guides this. What can't be converted is left as it is, for check_arguments to refuse.
#pragma once

#include "signature/check.hpp"

namespace callsign {

/// Turns JSON's arrays into tensors, its keys into ints, and "NaN" and "Infinity" into floats,
/// where the parameter's type asks. Throws SignatureMismatch if an array can't be that tensor.
Value value_from_json(const Signature& signature, const Parameter& parameter, Value json,
                      const Bindings& bindings = {});

/// The type to read the parameter's text as. An untyped parameter whose default is a bool, a number
/// or a str takes its default's type.
Type type_for_text(const Parameter& parameter);

/// Reads JSON, or else a bare word; for a str parameter, 12 is a word too. An untyped parameter
/// would accept any word as a str, so if its default is a bool or a number, a word throws
/// SignatureMismatch.
Value value_from_text(const Signature& signature, const Parameter& parameter,
                      const std::string& text, const Bindings& bindings = {});

/// If `value` is a tensor, binds its dtype variable, so JSON arrays that share it get its dtype.
void bind_dtype_of(const Parameter& parameter, const Value& value, Bindings& bindings);

/// The declared type of each column of a table parameter, for reading a CSV file. It may be null.
Dict column_types(const Parameter* parameter);

}  // namespace callsign
