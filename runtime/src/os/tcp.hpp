#pragma once

#include "os/descriptor.hpp"

#include <cstdint>
#include <optional>
#include <string>

namespace callsign::os {

/// What the kernel knows of a TCP connection.
struct TcpFacts {
  std::uint16_t local_port;
  /// The other end's address without its port, as bytes.
  std::string remote_host;
  std::uint64_t bytes_received;
  std::uint64_t bytes_written;

  /// Returns nullopt if the descriptor is not a TCP connection.
  static std::optional<TcpFacts> of(int descriptor);
};

/// These three give sockets that don't block, and throw std::system_error. `host` is an IP address.
/// A connection ends if its peer has not answered the kernel for a minute, even while it is idle.
Descriptor dial_tcp(const std::string& host, std::uint16_t port);
Descriptor listen_tcp(const std::string& host, std::uint16_t port);
/// Gives none if no connection is waiting.
Descriptor accept_tcp(int listener);
std::uint16_t local_port(int socket);
/// A corked socket sends only full packets.
void cork_tcp(int socket, bool is_corked);

}  // namespace callsign::os
