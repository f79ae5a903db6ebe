#pragma once

#include "link/records.hpp"

#include <optional>

namespace callsign::worker {

/// An executor's end of the rings, on the descriptors that its node gave it.
class NodeLink {
 public:
  /// A claimed order. Small payloads point into the ring, and last until `release`.
  struct Claim {
    Order& order;
    wire::Payload arguments;
    wire::Payload checkpoint;
    wire::Payload inputs;
    std::vector<wire::Payload> stored;
  };

  NodeLink();

  SharedArea& area() const { return *area_; }

  /// Sleeps until there is an order that the node has not revoked.
  Claim claim();
  void release() { orders_.release(); }

  void report(const Report& report, const wire::Payload& payload);
  /// Sleeps until the node signals.
  static void wait();

 private:
  static std::vector<wire::Payload> map_segments(const Order& order, bool wanted);

  std::shared_ptr<std::byte> memory_;
  SharedArea* area_;
  RingReader orders_;
  RingWriter reports_;
};

}  // namespace callsign::worker
