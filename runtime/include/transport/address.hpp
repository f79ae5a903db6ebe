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
  /// For listening: any port from `port` to `last_port` will do.
  std::uint16_t last_port = 0;

  /// Reads "host:port", "[v6]:port" or, with port 0, "host". Throws BadOption.
  static Address parse(std::string_view text);
  /// Like `parse`, but the host is optional and the port may be a range: ":7000-7010".
  static Address parse_own(std::string_view text);
  std::string text() const;

  bool is_numeric() const;
  bool is_wildcard() const { return host == "0.0.0.0" || host == "::"; }
  /// Resolves the host to an IP address, preferring IPv4. Returns nullopt if the name is unknown.
  /// May block on a name server.
  std::optional<Address> resolved() const;
  /// All of the host's IPv4 addresses, or its IPv6 addresses if it has none.
  std::vector<Address> all_resolved() const;
};

}  // namespace callsign::transport
