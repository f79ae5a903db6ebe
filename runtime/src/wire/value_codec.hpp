// Values to and from payloads, as schemas/value.capnp lays them out.
#pragma once

#include "wire/payload.hpp"

#include <callsign/value.hpp>

namespace callsign::wire {

/// Shares large tensors' elements and copies the rest. Throws NotData or LimitExceeded.
Payload encode_value(const Value& value);

/// Large tensors share the payload's memory, if it owns any. Throws an Error.
Value decode_value(const Payload& payload);

}  // namespace callsign::wire
