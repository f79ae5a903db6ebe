#pragma once

#include "wire/messages.hpp"

namespace callsign::worker {

struct StoredInput {
  wire::ObjectName name;
  wire::Payload payload;
};

/// A call's stored inputs, as the node passes them to an executor. An input that has a segment is
/// passed by descriptor. The others are copied into one bundle.
struct StoredInputs {
  std::vector<int> segments{};
  /// The number of inputs, each one's size and name, and then the contents of those that have no
  /// segment, aligned like tensors. Empty if there is no input.
  wire::Payload bundle{};

  static StoredInputs pack(std::span<const wire::Payload> inputs,
                           std::span<const wire::ObjectName> names);
  static std::vector<StoredInput> unpack(const wire::Payload& bundle,
                                         const std::vector<wire::Payload>& mapped);
};

}  // namespace callsign::worker
