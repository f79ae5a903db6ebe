#pragma once

#include "bounds.hpp"

#include <callsign/value.hpp>

#include <optional>
#include <string>
#include <string_view>

namespace callsign {

/// Empty if `text` is not JSON; `problem` then says why. JSON that no value can hold, such as a
/// key that appears twice, throws NotData or LimitExceeded.
std::optional<Value> parse_json(std::string_view text, std::string* problem = nullptr,
                                std::size_t max_depth = bounds::max_nesting);

/// One line of JSON. Tensors become nested arrays, complex numbers pairs, and bytes hexadecimal.
/// JSON has no NaN or infinity: they become the strings "NaN", "Infinity" and "-Infinity".
std::string to_json(const Value& value);

}  // namespace callsign
