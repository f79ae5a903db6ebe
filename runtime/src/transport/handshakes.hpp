#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace callsign::transport {

/// Bounds the connections to a listener that show no knowledge of the key. ZeroMQ accepts any
/// number, and lets each fill a whole frame's memory. It owns their descriptors; this only shuts
/// them down.
class PendingHandshakes {
 public:
  explicit PendingHandshakes(std::uint16_t port) : port_(port) {}

  /// Past the limit, this ends the oldest connection of the host that has the most.
  void accepted(int descriptor);
  /// It has closed.
  void forget(int descriptor);
  /// Ends those that have sent more than any handshake needs. Call it every bounds::tick.
  void tick();

 private:
  struct Connection {
    std::string host;
    std::uint64_t serial;
  };

  /// Ends it if it has sent that much, and forgets it if it knows the server's public key.
  void end_if_stranger(int descriptor, std::uint64_t least_bytes);

  std::uint16_t port_;
  /// By descriptor.
  std::map<int, Connection> pending_;
  /// Each host's descriptors, by serial number.
  std::map<std::string, std::map<std::uint64_t, int>> by_host_;
  std::uint64_t accepted_ = 0;
};

}  // namespace callsign::transport
