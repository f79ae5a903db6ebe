#pragma once

#include "link/records.hpp"
#include "link/stored_inputs.hpp"

#include <mutex>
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
    std::vector<StoredInput> stored;
    /// For a run: the arguments of the rows after this one.
    std::span<const std::byte> later_rows{};

    void move_to_next_row();
  };

  NodeLink();

  /// For the child of a fork, which doesn't inherit the rings: lets it read them, but not write.
  void map_for_reading() const;

  SharedArea& area() const { return *area_; }

  /// Sleeps until there is an order that the node has not revoked. Empty if it is time to exit.
  std::optional<Claim> claim();
  void release() { orders_.release(); }

  void report(const Report& report, const wire::Payload& payload);
  /// Unlike the rest, a thread may call this while another reports.
  void request(const wire::Request& request);
  /// Sends an order's final report. Waking the node costs more than a short task does, so the
  /// wakeup may be deferred while more orders are queued.
  void answer(const Report& report, const wire::Payload& payload, Time now);
  /// Sends a row's result and moves the claim to its next row. Does neither, and returns false, if
  /// there is no such row, or if this one needs a Report, which ends the run.
  bool answer_row(Claim& claim, const Report& report, const wire::Payload& payload, Time now);
  /// Like `report`, but returns only once the node has read all the output so far.
  void report_after_output(Report report, const wire::Payload& payload);
  /// Wakes the node to read the last answers and to start this process's exit timeout.
  void announce_exit() {
    area_->exiting = true;
    wake_node();
  }
  /// Sleeps until the node signals.
  static void wait();

 private:
  static std::vector<wire::Payload> map_segments(const Order& order, bool wanted);
  void write(const Report& report, const wire::Payload& payload);
  std::byte* reserve(std::size_t size, bool is_request);
  bool has_left_output(const Report& report, Time now) const;
  void wake_node();
  void signal_node();
  bool has_unread_output() const;

  std::shared_ptr<std::byte> memory_;
  SharedArea* area_;
  RingReader orders_;
  RingWriter reports_;
  std::mutex reports_mutex_;
  /// A duplicate of standard output, which stays valid if a task redirects that.
  os::Descriptor output_;
  Time printed_at_{};
  Time woke_node_at_{};
  std::uint32_t unannounced_answers_ = 0;
  /// These two are since the last claim.
  std::atomic<bool> has_reported_ = false;
  std::uint32_t pipe_reads_before_ = 0;
};

}  // namespace callsign::worker
