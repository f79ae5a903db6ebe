#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace callsign::transport {

/// Limits a listener's connections that have not proved that they know the key. ZeroMQ accepts any
/// number, and lets each buffer a whole frame. ZeroMQ owns their descriptors; this class only shuts
/// them down.
class PendingHandshakes {
 public:
  explicit PendingHandshakes(std::uint16_t port) : port_(port) {}

  /// Past the limit, this ends the oldest connection of the host that has the most.
  void accepted(int descriptor);
  /// Call when the connection has closed.
  void forget(int descriptor);
  /// Ends connections that have sent more than any handshake needs. Call it every bounds::tick.
  void tick();

 private:
  struct Connection {
    std::string host;
    std::uint64_t serial;
  };

  /// Forgets a peer that knows the server's public key. Ends any other that has sent `least_bytes`.
  void end_if_stranger(int descriptor, std::uint64_t least_bytes);

  std::uint16_t port_;
  /// By descriptor.
  std::map<int, Connection> pending_;
  /// Each host's descriptors, by serial number.
  std::map<std::string, std::map<std::uint64_t, int>> by_host_;
  std::uint64_t accepted_ = 0;
};

}  // namespace callsign::transport
