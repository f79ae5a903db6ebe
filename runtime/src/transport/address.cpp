#include "transport/address.hpp"

#include "text/number.hpp"

#include <callsign/error.hpp>

#include <fmt/core.h>
#include <netdb.h>

#include <algorithm>
#include <array>
#include <cctype>

namespace callsign::transport {

Address Address::parse(std::string_view text) {
  const bool bracketed = text.starts_with('[') && text.find(']') != std::string_view::npos;
  const std::size_t host_end =
      bracketed ? text.find(']') + 1 : std::min(text.find(':'), text.size());
  Address address{std::string(bracketed ? text.substr(1, host_end - 2) : text.substr(0, host_end))};

  const auto allowed = [](unsigned char letter) {
    return std::isalnum(letter) != 0 ||
           std::string_view(".-_:%").find(static_cast<char>(letter)) != std::string_view::npos;
  };
  bool valid = !address.host.empty() && std::ranges::all_of(address.host, allowed);
  if (host_end < text.size()) {
    valid = valid && text[host_end] == ':' && read_number(text.substr(host_end + 1), address.port);
  }
  if (!valid) {
    throw BadOption(fmt::format(
        "'{}' is not an address; write HOST:PORT or [IPv6]:PORT, with a port up to 65535", text));
  }
  return address;
}

Address Address::parse_own(std::string_view text) {
  const std::size_t colon = text.ends_with(']') ? std::string_view::npos : text.rfind(':');
  const std::size_t dash = colon != std::string_view::npos ? text.find('-', colon) : colon;
  const bool has_host = !text.empty() && colon != 0;
  try {
    Address address = parse((has_host ? "" : "any") + std::string(text.substr(0, dash)));
    address.host = has_host ? address.host : "";
    address.last_port = dash != std::string_view::npos
                            ? parse("any:" + std::string(text.substr(dash + 1))).port
                            : address.port;
    if (address.last_port >= address.port && (address.port > 0 || address.last_port == 0)) {
      return address;
    }
  } catch (const BadOption&) {
    // That error quotes only part of the text, so throw the one below instead.
  }
  throw BadOption(
      fmt::format("'{}' is not an address; write a host, an interface or [IPv6], then :PORT or "
                  ":FIRST-LAST if you like, with ports up to 65535",
                  text));
}

bool Address::is_numeric() const {
  return host.find(':') != std::string::npos ||
         host.find_first_not_of("0123456789.") == std::string::npos;
}

std::optional<Address> Address::resolved() const {
  const std::vector<Address> all = all_resolved();
  return all.empty() ? std::nullopt : std::optional(all.front());
}

std::vector<Address> Address::all_resolved() const {
  addrinfo wanted{};
  wanted.ai_socktype = SOCK_STREAM;
  wanted.ai_flags = is_numeric() ? AI_NUMERICHOST : 0;
  addrinfo* found = nullptr;
  if (::getaddrinfo(host.c_str(), nullptr, &wanted, &found) != 0) {
    return {};
  }
  std::vector<Address> ipv4;
  std::vector<Address> ipv6;
  for (const addrinfo* one = found; one != nullptr; one = one->ai_next) {
    std::array<char, NI_MAXHOST> number{};
    ::getnameinfo(one->ai_addr, one->ai_addrlen, number.data(), number.size(), nullptr, 0,
                  NI_NUMERICHOST);
    (one->ai_family == AF_INET ? ipv4 : ipv6).push_back({number.data(), port});
  }
  ::freeaddrinfo(found);
  return ipv4.empty() ? ipv6 : ipv4;
}

std::string Address::text() const {
  return host.find(':') == std::string::npos ? fmt::format("{}:{}", host, port)
                                             : fmt::format("[{}]:{}", host, port);
}

}  // namespace callsign::transport
