// Values to and from payloads, as schemas/value.capnp lays them out.
#pragma once

#include "wire/payload.hpp"

#include <callsign/value.hpp>

#include <functional>

namespace callsign {

/// What a Ref points to. The driver derives from it.
class detail::Referent {
 public:
  virtual ~Referent() = default;
  /// The value, if it is at hand and quick to check against a signature.
  virtual const Value* known() const { return nullptr; }
};

namespace wire {

/// The references in a call's arguments, each once. The payload holds their positions.
struct References {
  struct Found {
    /// What the task gets: the value, or else a handle.
    enum class As : std::uint8_t { value, ref, actor };

    std::shared_ptr<detail::Referent> referent;
    As as;
  };

  std::vector<Found> found{};
  /// Optional. Returns a reference to send in place of a large tensor, or null.
  std::function<std::shared_ptr<detail::Referent>(const Tensor&)> stand_in{};
};

/// Shares large tensors' elements and copies the rest. Throws NotData or LimitExceeded.
Payload encode_value(const Value& value, References* references = nullptr);

/// Large tensors share the payload's memory, if it owns any. `inputs` take the places of
/// references. Throws an Error.
Value decode_value(const Payload& payload, std::span<const Value> inputs = {});

/// Like encode_value and decode_value, but without the fast path of flat_value.hpp.
Payload encode_by_schema(const Value& value, References* references = nullptr);
Value decode_by_schema(const Payload& payload, std::span<const Value> inputs = {});

}  // namespace wire
}  // namespace callsign
