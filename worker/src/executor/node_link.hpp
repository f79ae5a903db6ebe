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

  /// For the child of a fork, which doesn't inherit the rings: lets it read them, but not write.
  void map_for_reading() const;

  SharedArea& area() const { return *area_; }

  /// Sleeps until there is an order that the node has not revoked. Empty if it is time to exit.
  std::optional<Claim> claim();
  void release() { orders_.release(); }

  void report(const Report& report, const wire::Payload& payload);
  /// The last report on an order. Waking the node costs more than a short task does, so while other
  /// orders wait, it may be left asleep for the moment.
  void answer(const Report& report, const wire::Payload& payload, Time now);
  /// As `report`, but it returns only when the node has read all that has been printed.
  void report_after_output(Report report, const wire::Payload& payload);
  /// Has the node read the last answers, and start the time that this process has to exit.
  void announce_exit() {
    area_->exiting = true;
    wake_node();
  }
  /// Sleeps until the node signals.
  static void wait();

 private:
  static std::vector<wire::Payload> map_segments(const Order& order, bool wanted);
  void write(const Report& report, const wire::Payload& payload);
  void wake_node();
  bool has_unread_output() const;

  std::shared_ptr<std::byte> memory_;
  SharedArea* area_;
  RingReader orders_;
  RingWriter reports_;
  /// Standard output, whatever a task puts in its place.
  os::Descriptor output_;
  Time printed_at_{};
  Time woke_node_at_{};
  std::uint32_t unannounced_answers_ = 0;
};

}  // namespace callsign::worker
