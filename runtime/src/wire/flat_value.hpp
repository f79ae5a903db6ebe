// The codec's fast path for what small calls carry: none, a bool, an int, a float, or a list of
// those. Setting up Cap'n Proto's arenas costs several times more than encoding such a value, so
// this reads and writes the words directly. The bytes are the same as the library's.
#pragma once

#include "os/memory.hpp"

#include <callsign/value.hpp>

#include <optional>

namespace callsign::wire {

/// Returns an empty buffer for a value of any other kind.
os::Buffer encode_flat(const Value& value);

/// Empty unless `encode_flat` could have written exactly these bytes.
std::optional<Value> decode_flat(std::span<const std::byte> bytes);

}  // namespace callsign::wire
