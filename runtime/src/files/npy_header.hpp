// The header of a .npy file: a Python dict that gives an array's dtype, order and shape.
#pragma once

#include <callsign/value.hpp>

namespace callsign::files {

/// Parses the Python literals that a header can hold. Throws BadFile.
Value parse_python_literal(std::string_view text, bool is_latin1);
/// Writes a str, an int, a bool, or a list or tuple of those.
std::string python_literal(const Value& value);

/// The bytes that one element takes. `descr` is a dtype as a header has it: a str such as "<U5", or
/// a list of fields. Throws BadFile if it is malformed or holds Python objects.
std::size_t item_bytes(const Value& descr);

}  // namespace callsign::files
