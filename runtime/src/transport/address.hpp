#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace callsign::transport {

struct Address {
  std::string host;
  std::uint16_t port = 0;
  /// To listen on: any port from `port` to this one will do.
  std::uint16_t last_port = 0;

  /// Reads "host:port", "[v6]:port" or, with port 0, "host". Throws BadOption.
  static Address parse(std::string_view text);
  /// The same, but the host may be left out, and the port may be a range: ":7000-7010".
  static Address parse_own(std::string_view text);
  std::string text() const;

  bool is_numeric() const;
  bool is_wildcard() const { return host == "0.0.0.0" || host == "::"; }
  /// With its host as a number, by preference an IPv4 one. Empty if the name is unknown. It may
  /// wait for a name server.
  std::optional<Address> resolved() const;
  /// All of its host's numbers of that one family.
  std::vector<Address> all_resolved() const;
};

}  // namespace callsign::transport
