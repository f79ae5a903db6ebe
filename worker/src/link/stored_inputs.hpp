#pragma once

#include "wire/payload.hpp"

namespace callsign::worker {

/// A call's stored inputs, on their way from the node to an executor. Those with a segment go as
/// its descriptor. The others are copied, together, in a bundle.
struct StoredInputs {
  std::vector<int> segments{};
  /// Empty if all have segments. Else it has their count, the size of each or 0 for the next of the
  /// segments, and then the contents, aligned as tensors are.
  wire::Payload bundle{};

  static StoredInputs pack(std::span<const wire::Payload> inputs);
  static std::vector<wire::Payload> unpack(const wire::Payload& bundle,
                                           std::vector<wire::Payload> mapped);
};

}  // namespace callsign::worker
