#include "transport/sockets.hpp"

#include <callsign/error.hpp>

#include <fmt/core.h>
#include <netdb.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>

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
  bool valid =
      !address.host.empty() && std::all_of(address.host.begin(), address.host.end(), allowed);
  if (host_end < text.size()) {
    const char* end = text.data() + text.size();
    const auto parsed = std::from_chars(text.data() + host_end + 1, end, address.port);
    valid = valid && text[host_end] == ':' && parsed.ec == std::errc() && parsed.ptr == end;
  }
  if (!valid) {
    throw BadOption(fmt::format(
        "'{}' is not an address; write HOST:PORT or [IPv6]:PORT, with a port up to 65535", text));
  }
  return address;
}

bool Address::is_numeric() const {
  return host.find(':') != std::string::npos ||
         host.find_first_not_of("0123456789.") == std::string::npos;
}

std::optional<Address> Address::resolved() const {
  addrinfo wanted{};
  wanted.ai_family = host.find(':') == std::string::npos ? AF_INET : AF_INET6;
  wanted.ai_flags = is_numeric() ? AI_NUMERICHOST : 0;
  addrinfo* found = nullptr;
  if (::getaddrinfo(host.c_str(), nullptr, &wanted, &found) != 0) {
    return std::nullopt;
  }
  std::array<char, NI_MAXHOST> number{};
  ::getnameinfo(found->ai_addr, found->ai_addrlen, number.data(), number.size(), nullptr, 0,
                NI_NUMERICHOST);
  ::freeaddrinfo(found);
  return Address{number.data(), port};
}

std::string Address::text() const {
  return host.find(':') == std::string::npos ? fmt::format("{}:{}", host, port)
                                             : fmt::format("[{}]:{}", host, port);
}

}  // namespace callsign::transport
