// The codec's short cut for what small calls carry: none, a bool, an int, a float, or a list of
// those. Setting up Cap'n Proto's arenas costs several times what such a value does, so this writes
// and reads its words directly. They are the same that the library would write.
#pragma once

#include "os/memory.hpp"

#include <callsign/value.hpp>

#include <optional>

namespace callsign::wire {

/// Empty for any other value.
os::Buffer encode_flat(const Value& value);

/// Empty unless `encode_flat` could have written exactly these bytes.
std::optional<Value> decode_flat(std::span<const std::byte> bytes);

}  // namespace callsign::wire
