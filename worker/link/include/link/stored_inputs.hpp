#pragma once

#include "wire/payload.hpp"

namespace callsign::worker {

/// A call's stored inputs, as the node passes them to an executor. An input that has a segment is
/// passed by descriptor. The others are copied into one bundle.
struct StoredInputs {
  std::vector<int> segments{};
  /// Empty if every input has a segment. Otherwise it holds the number of inputs, each one's size
  /// (0 means the next segment), and then the contents, aligned like tensors.
  wire::Payload bundle{};

  static StoredInputs pack(std::span<const wire::Payload> inputs);
  static std::vector<wire::Payload> unpack(const wire::Payload& bundle,
                                           std::vector<wire::Payload> mapped);
};

}  // namespace callsign::worker
