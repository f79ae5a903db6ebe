#pragma once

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

}  // namespace callsign::os
