#pragma once

#include "wire/held_messages.hpp"
#include "wire/landing.hpp"

#include <deque>
#include <functional>
#include <optional>
#include <span>
#include <vector>

namespace callsign::wire {

/// A large payload for the bulk connection, with what the receiver needs to know before its
/// message.
struct BulkPayload {
  Payload payload;
  /// Set if it is the value of an Object.
  ObjectName object{};
  bool is_arguments = false;
};

/// One end of a connection, without the socket: messages in, frames out, and back. It batches
/// messages, cuts large payloads into chunks, and keeps the unacknowledged bytes within the window.
class Channel {
 public:
  /// Where to put large payloads as they arrive. With `private_memory`, a payload that doesn't fit
  /// is skipped and arrives empty. With `segments`, one over the size limit is a protocol error.
  using Storage = Landing::Storage;
  /// Takes a frame and its chunk, which is usually empty.
  using Sink = std::function<void(const os::Buffer& frame, const os::Buffer& chunk)>;

  /// Takes a frame, and a payload whose segment goes with it.
  using SegmentSink = std::function<void(const os::Buffer& frame, const Payload& payload)>;

  Channel(Storage storage, std::uint64_t max_payload_bytes) : site_{storage, max_payload_bytes} {}

  /// For a local socket: large payloads go as segments, not in chunks.
  void pass_segments(SegmentSink sink) { segment_sink_ = std::move(sink); }
  /// Receives chunked call arguments into this segment pool, while it has room. Whoever takes such
  /// a call must mark its arguments not reusable, unless nothing maps them any longer.
  void reuse_segments(std::shared_ptr<SegmentPool> pool) { site_.pool = std::move(pool); }
  void reuse_memory(std::shared_ptr<os::MemoryPool> pool) { site_.memory = std::move(pool); }
  const Landing::Site& site() const { return site_; }

  /// While a bulk connection may be about to open, sending stops at the first message that has or
  /// asks for a large payload.
  void await_bulk(bool awaits) { awaits_bulk_ = awaits; }
  /// From now on large payloads go to `sink`. Call `bulk_sent` as each has left, in order.
  void use_bulk(std::function<void(BulkPayload)> sink);
  void bulk_sent();
  /// Like `receive`, for a payload from the bulk connection.
  std::vector<Message> receive_bulk(Payload payload, std::uint64_t size);
  /// Goes back to chunks. Throws Unreachable, now or from `receive`, if a payload was lost.
  void bulk_ended();

  void send(Message&& message);
  /// Emits as much as the window allows, and an acknowledgement if one is due.
  void flush(const Sink& sink);
  /// Call every bounds::tick. Emits a heartbeat if one is due, and returns how long the peer has
  /// been silent. Silence is counted in ticks, so it excludes time when this process was stopped.
  Duration tick(const Sink& sink);
  /// Emits `goodbye` at once, ahead of whatever is waiting.
  void close(const Goodbye& goodbye, const Sink& sink);

  /// Returns the messages that this frame completes. Throws BadMessage or LimitExceeded.
  std::vector<Message> receive(std::span<const std::byte> frame, std::span<const std::byte> chunk,
                               os::Descriptor segment = {});

  /// The memory held by messages and payloads that have not been emitted yet.
  std::uint64_t unsent_bytes() const { return unsent_bytes_ + bulk_bytes_ + bulk_object_bytes_; }
  /// The same, less the objects on the bulk connection, which hold up no other message.
  std::uint64_t backlog_bytes() const { return unsent_bytes_ + bulk_bytes_; }
  std::size_t unsent_messages() const { return waiting_.size() - emitted_; }
  /// The sizes of all payloads so far, whether copied or shared.
  std::uint64_t payload_bytes_sent() const { return payload_bytes_sent_; }
  std::uint64_t payload_bytes_received() const { return payload_bytes_received_; }

 private:
  /// A message whose large payloads are still arriving.
  struct Arrival {
    Message message;
    std::vector<std::uint64_t> sizes;  ///< For each payload; 0 once it is whole.
    std::unique_ptr<Landing> landing{};
  };

  void emit(std::span<const Message> messages, const os::Buffer& chunk, const Sink& sink,
            bool is_bulk = false);
  bool can_emit(const Message& message) const;
  /// Returns false if the first message must wait.
  bool emit_batch(const Sink& sink);
  /// Returns whether the message has any.
  bool queue_large_payloads(const Message& message);
  void emit_chunk(const Sink& sink);
  void emit_segment();
  void continue_arrival(std::span<const std::byte> chunk, os::Descriptor segment,
                        std::vector<Message>& ready);
  Payload open_segment(os::Descriptor segment, std::uint64_t size) const;
  std::vector<Message> counted(std::vector<Message> messages);

  Landing::Site site_;

  std::vector<Message> waiting_;
  std::size_t emitted_ = 0;        ///< The number of messages in `waiting_` already sent.
  std::deque<os::Buffer> pieces_;  ///< Unsent payload pieces; an empty one ends each payload.
  SegmentSink segment_sink_;
  std::deque<Payload> segments_;  ///< Replaces `pieces_` on a local socket.
  std::uint64_t payload_bytes_sent_ = 0;
  std::uint64_t payload_bytes_received_ = 0;
  std::uint64_t unsent_bytes_ = 0;
  std::uint64_t sent_cost_ = 0;
  std::uint64_t acknowledged_cost_ = 0;
  Duration since_sent_{0};

  std::function<void(BulkPayload)> bulk_sink_;
  bool awaits_bulk_ = false;
  bool has_bulk_ended_ = false;
  /// What `bulk_sink_` has yet to send: each size, and whether it is an object's; and their sums.
  std::deque<std::pair<std::uint64_t, bool>> in_bulk_;
  std::uint64_t bulk_bytes_ = 0;
  std::uint64_t bulk_object_bytes_ = 0;
  HeldMessages held_;

  std::optional<Arrival> arrival_;
  std::uint64_t received_cost_ = 0;
  std::uint64_t reported_cost_ = 0;
  Duration since_heard_{0};
};

}  // namespace callsign::wire
