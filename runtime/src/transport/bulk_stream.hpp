#pragma once

#include "transport/bulk.hpp"
#include "transport/tls.hpp"

namespace callsign::transport {

/// The part of a BulkLink that lives on a bulk thread. Apart from the constructor, only that thread
/// may use it. docs/protocol.md gives what it reads and writes.
class BulkStream : public std::enable_shared_from_this<BulkStream> {
 public:
  /// Runs a function of the link's callbacks on the owner's loop, if the link is still there.
  using Tell = std::function<void(std::function<void(const BulkLink::Callbacks&)>)>;

  BulkStream(EventLoop& thread, os::Descriptor socket, Tell tell)
      : thread_(thread), socket_(std::move(socket)), tell_(std::move(tell)) {}

  /// A worker's end has no token.
  void start(const std::string& key, const std::string& token);
  void receive_into(const wire::Landing::Site& site);
  /// An empty payload is the worker's greeting.
  void send(wire::BulkPayload payload);
  void close();

 private:
  struct Header {
    std::uint64_t size;
    std::uint64_t is_arguments;
    wire::ObjectName object;
  };

  /// Does what the socket allows. Any failure ends the connection.
  void pump();
  void fail();
  EventLoop::Callback pump_later();
  bool shake_hands();
  /// These two return whether they stopped only to let other connections have a turn.
  bool read_some();
  bool write_some();
  std::size_t read_into(std::span<std::byte> bytes);
  void begin_payload();
  /// The next bytes to write. Empty if they have yet to arrive.
  std::span<const std::byte> unwritten();
  void advance(std::size_t count);

  EventLoop& thread_;
  os::Descriptor socket_;
  Tell tell_;
  std::optional<Tls> tls_;
  bool is_worker_ = false;
  bool has_shaken_hands_ = false;
  bool is_pump_posted_ = false;
  bool is_sent_but_buffered_ = false;
  EventLoop::Subscription readable_;
  EventLoop::Subscription writable_;

  std::optional<wire::Landing::Site> site_;
  Header incoming_{};
  std::size_t header_bytes_read_ = 0;
  std::optional<wire::Landing> landing_;
  std::vector<std::byte> scratch_;

  struct Outgoing {
    Header header;
    wire::Payload payload;
  };
  std::deque<Outgoing> outgoing_;
  /// Of the first of those. Piece 0 is the header, and the payload's pieces follow.
  std::size_t piece_ = 0;
  std::size_t offset_ = 0;
};

}  // namespace callsign::transport
