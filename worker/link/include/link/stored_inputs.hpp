#pragma once

#include "wire/payload.hpp"

namespace callsign::worker {

/// A call's stored inputs, as the node passes them to an executor. An input that has a segment is
/// passed by descriptor. The others are copied into one bundle.
struct StoredInputs {
  std::vector<int> segments{};
  /// The number of inputs, each one's size, and then the contents of those that have no segment,
  /// aligned like tensors. Empty if there is no input.
  wire::Payload bundle{};

  static StoredInputs pack(std::span<const wire::Payload> inputs);
  static std::vector<wire::Payload> unpack(const wire::Payload& bundle,
                                           const std::vector<wire::Payload>& mapped);
};

}  // namespace callsign::worker
