// ZeroMQ sockets on an event loop. All use CURVE, and every listener checks its clients' key.
#pragma once

#include "os/memory.hpp"
#include "transport/address.hpp"
#include "transport/cluster_key.hpp"
#include "transport/event_loop.hpp"

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>

namespace callsign::transport {

class BulkThreads;

using ByteSpan = std::span<const std::byte>;

/// The I/O threads and the keys, for the sockets of one loop. It must outlive them.
class Network {
 public:
  Network(EventLoop& loop, const ClusterKey& key);
  Network(const Network&) = delete;
  Network& operator=(const Network&) = delete;
  ~Network();

  EventLoop& loop() const;
  BulkThreads& bulk_threads() const;
  /// The local socket name of the worker that advertises `address`. Only key holders can derive it.
  std::string local_name(const std::string& address) const;

 private:
  friend class Listener;
  friend class Dialer;
  struct State;
  std::unique_ptr<State> state_;
};

/// A worker's end: many connections behind one port. A network has at most one.
class Listener {
 public:
  /// Identifies one TCP connection. A peer that reconnects gets a new one.
  using Peer = std::string;
  using Receive = std::function<void(const Peer& peer, ByteSpan frame, ByteSpan chunk)>;

  /// Port 0 picks a free one. Throws BadOption if the address can't be used.
  Listener(Network& network, const Address& address, Receive receive);
  Listener(const Listener&) = delete;
  Listener& operator=(const Listener&) = delete;
  ~Listener();

  /// With the IP address and the port that were bound.
  const Address& address() const;
  /// Returns false if the connection is gone.
  bool send(const Peer& peer, const os::Buffer& frame, const os::Buffer& chunk);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// A driver's end of one connection. It never reconnects, so no frame is lost unnoticed.
class Dialer {
 public:
  enum class End { refused, rejected, closed };
  using Receive = std::function<void(ByteSpan frame, ByteSpan chunk)>;
  /// Called once, after the last frame. `rejected` means that the key exchange failed.
  using Ended = std::function<void(End end)>;

  /// `address` must be an IP address. Neither callback may destroy the dialer. Throws Unreachable
  /// if the attempt can't be started.
  Dialer(Network& network, const Address& address, Receive receive, Ended ended);
  Dialer(const Dialer&) = delete;
  Dialer& operator=(const Dialer&) = delete;
  ~Dialer();

  /// For EventLoop::poll_inline.
  int descriptor() const;
  void send(const os::Buffer& frame, const os::Buffer& chunk);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace callsign::transport
