// This host's network interfaces, and what follows from them for listening and for dialling.
#pragma once

#include "transport/address.hpp"

#include <vector>

namespace callsign::transport {

/// Where a worker listens, and what drivers are told.
struct Endpoint {
  Address listen;
  /// Its port, if 0, is the one listened on.
  Address advertised;
  /// Other hosts for drivers to try, with the same port.
  std::vector<std::string> alternatives;

  /// Takes the texts of --listen and --advertise, which may be empty. Throws BadOption.
  static Endpoint choose(const std::string& listen, const std::string& advertise);
};

/// Puts first the addresses on a network that this host is attached to, then names, and last those
/// that this host has itself: every host with Docker has 172.17.0.1.
void sort_by_promise(std::vector<std::string>& addresses);

/// A port of the loopback interface that was free a moment ago. Throws std::system_error.
std::uint16_t free_loopback_port();

}  // namespace callsign::transport
