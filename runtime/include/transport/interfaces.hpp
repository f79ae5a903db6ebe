// Chooses addresses to listen on and to dial, from this host's network interfaces.
#pragma once

#include "transport/address.hpp"

#include <vector>

namespace callsign::transport {

/// Where a worker listens, and what drivers are told.
struct Endpoint {
  Address listen;
  /// Port 0 means the port that the worker listens on.
  Address advertised;
  /// Other hosts for drivers to try, with the same port.
  std::vector<std::string> alternatives;

  /// Takes the texts of --listen and --advertise, which may be empty. Throws BadOption.
  static Endpoint choose(const std::string& listen, const std::string& advertise);
};

/// Sorts addresses by how likely they are to work: directly attached networks, then names, then
/// routed addresses. This host's own come last, since every host with Docker has 172.17.0.1.
void sort_by_reachability(std::vector<std::string>& addresses);

/// The interface that has this IP address. Empty if none has, or if it is a name.
std::string interface_with(const std::string& host);

/// A port for another process to bind. It was free on every IPv4 address a moment ago, and the
/// kernel does not hand it out unasked. Throws std::system_error.
std::uint16_t free_port();

}  // namespace callsign::transport
