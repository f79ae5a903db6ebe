// A session's second connection, for its large payloads: TLS 1.3, on a thread of its own. CURVE is
// several times slower, and on the first connection a payload would hold up the calls behind it.
#pragma once

#include "transport/address.hpp"
#include "transport/event_loop.hpp"
#include "wire/channel.hpp"

#include <list>

namespace callsign::transport {

class BulkStream;

/// The threads that serve one loop's bulk connections. They start as connections do.
class BulkThreads {
 public:
  BulkThreads(EventLoop& loop, std::string key);
  BulkThreads(const BulkThreads&) = delete;
  BulkThreads& operator=(const BulkThreads&) = delete;
  ~BulkThreads();

 private:
  friend class BulkLink;
  struct Thread;

  /// Throws std::system_error.
  EventLoop& next();

  EventLoop& owners_loop_;
  std::string key_;
  std::vector<std::unique_ptr<Thread>> threads_;
  std::size_t links_made_ = 0;
};

/// One connection, as its owner's loop sees it. Destroying it closes the connection.
class BulkLink {
 public:
  /// They run on the owner's loop, and any of them may destroy the link.
  struct Callbacks {
    /// The other end has proved the key. A worker gets the token of the session, and must `accept`.
    std::function<void(const std::string& token)> opened;
    /// Nothing follows this.
    std::function<void()> ended;
    /// Once for each payload, when it has left.
    std::function<void()> sent{};
    /// An object has begun to arrive in a segment. The payload has a Growth.
    std::function<void(wire::ObjectName name, wire::Payload unfinished)> arriving{};
    /// As Channel::receive_bulk takes them.
    std::function<void(wire::Payload payload, std::uint64_t size)> arrived{};
  };

  /// Dials a worker, at an IP address. Both constructors throw std::system_error.
  BulkLink(BulkThreads& threads, const Address& address, const std::string& token,
           const wire::Landing::Site& site, Callbacks callbacks);
  /// For a connection that a worker has taken.
  BulkLink(BulkThreads& threads, os::Descriptor socket, Callbacks callbacks);
  BulkLink(const BulkLink&) = delete;
  BulkLink& operator=(const BulkLink&) = delete;
  ~BulkLink();

  /// Starts to receive, with these callbacks from now on, and tells the other end so.
  void accept(const wire::Landing::Site& site, Callbacks callbacks);
  void send(wire::BulkPayload payload);

 private:
  BulkLink(BulkThreads& threads, os::Descriptor socket, const std::string& token,
           Callbacks callbacks);

  EventLoop& thread_;
  std::shared_ptr<Callbacks> callbacks_;
  std::shared_ptr<BulkStream> stream_;
};

/// A worker's port for bulk connections.
class BulkListener {
 public:
  /// Gets each connection that has proved the key.
  using Accept = std::function<void(const std::string& token, std::unique_ptr<BulkLink> link)>;

  /// `address` is an IP address, and port 0 picks a free one. Throws std::system_error.
  BulkListener(EventLoop& loop, BulkThreads& threads, const Address& address, Accept accept);

  std::uint16_t port() const;
  /// Call every bounds::tick.
  void tick();

 private:
  struct Stranger {
    std::unique_ptr<BulkLink> link{};
    Duration age{0};
  };

  void take_connection();

  BulkThreads& threads_;
  Accept accept_;
  os::Descriptor socket_;
  EventLoop& loop_;
  /// Null for a tick after the host has refused a descriptor.
  EventLoop::Subscription readable_;
  /// Those that have yet to prove the key, the oldest first.
  std::list<Stranger> strangers_;
};

}  // namespace callsign::transport
