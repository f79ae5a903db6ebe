#include "transport/interfaces.hpp"

#include "bounds.hpp"
#include "os/descriptor.hpp"
#include "os/host.hpp"

#include <callsign/error.hpp>

#include <arpa/inet.h>
#include <fmt/core.h>
#include <ifaddrs.h>
#include <net/if.h>

#include <algorithm>
#include <array>
#include <functional>
#include <random>

namespace callsign::transport {
namespace {

struct Interface {
  std::string name;
  std::string host;
  /// The address and mask are raw bytes: 4 for IPv4, 16 for IPv6.
  std::string address;
  std::string mask;
  bool is_loopback;

  bool is_ipv4() const { return address.size() == 4; }

  bool is_attached_to(const std::string& other) const {
    bool same = other.size() == address.size();
    for (std::size_t at = 0; same && at < other.size(); ++at) {
      same = ((other[at] ^ address[at]) & mask[at]) == 0;
    }
    return same;
  }
};

std::string bytes_in(const sockaddr* address, int family) {
  if (family == AF_INET) {
    return {reinterpret_cast<const char*>(&reinterpret_cast<const sockaddr_in*>(address)->sin_addr),
            4};
  }
  return {reinterpret_cast<const char*>(&reinterpret_cast<const sockaddr_in6*>(address)->sin6_addr),
          16};
}

/// Empty if `host` is a name rather than an IP address.
std::string address_bytes(const std::string& host) {
  const bool is_ipv6 = host.find(':') != std::string::npos;
  std::string bytes(is_ipv6 ? 16 : 4, '\0');
  return ::inet_pton(is_ipv6 ? AF_INET6 : AF_INET, host.c_str(), bytes.data()) == 1 ? bytes : "";
}

/// One entry per address, IPv4 first. Skips IPv6 link-local ones, which need an interface name.
std::vector<Interface> interfaces() {
  std::vector<Interface> found;
  ifaddrs* all = nullptr;
  if (::getifaddrs(&all) != 0) {
    return found;
  }
  for (const ifaddrs* one = all; one != nullptr; one = one->ifa_next) {
    const int family = one->ifa_addr != nullptr ? one->ifa_addr->sa_family : AF_UNSPEC;
    if ((family == AF_INET || family == AF_INET6) && (one->ifa_flags & IFF_UP) != 0 &&
        one->ifa_netmask != nullptr) {
      const std::string address = bytes_in(one->ifa_addr, family);
      std::array<char, INET6_ADDRSTRLEN> host{};
      ::inet_ntop(family, address.data(), host.data(), host.size());
      if (!std::string_view(host.data()).starts_with("fe80:")) {
        found.push_back({one->ifa_name, host.data(), address, bytes_in(one->ifa_netmask, family),
                         (one->ifa_flags & IFF_LOOPBACK) != 0});
      }
    }
  }
  ::freeifaddrs(all);
  std::stable_partition(found.begin(), found.end(), std::mem_fn(&Interface::is_ipv4));
  return found;
}

/// Turns an interface name into its address. Any other host is returned unchanged.
std::string host_of_interface(const std::vector<Interface>& all, const std::string& host) {
  for (const Interface& interface : all) {
    if (interface.name == host) {
      return interface.host;
    }
  }
  if (::if_nametoindex(host.c_str()) != 0) {
    throw BadOption(fmt::format("the interface {} is down, or has no address", host));
  }
  return host;
}

}  // namespace

Endpoint Endpoint::choose(const std::string& listen, const std::string& advertise) {
  const std::vector<Interface> all = interfaces();
  Endpoint endpoint{Address::parse_own(listen), {}, {}};
  std::string& host = endpoint.listen.host;
  if (host.empty()) {
    // An IPv6 socket takes IPv4 connections too.
    host = std::ranges::all_of(all, std::mem_fn(&Interface::is_ipv4)) ? "0.0.0.0" : "::";
  }
  host = host_of_interface(all, host);
  if (!advertise.empty()) {
    endpoint.advertised = Address::parse(advertise);
    endpoint.advertised.host = host_of_interface(all, endpoint.advertised.host);
    return endpoint;
  }
  endpoint.advertised.host = endpoint.listen.is_wildcard() ? os::host_name() : host;
  for (const Interface& interface : all) {
    if (endpoint.listen.is_wildcard() && !interface.is_loopback &&
        (interface.is_ipv4() || host == "::") &&
        endpoint.alternatives.size() < bounds::max_alternative_addresses) {
      endpoint.alternatives.push_back(interface.host);
    }
  }
  return endpoint;
}

void sort_by_reachability(std::vector<std::string>& addresses) {
  const std::vector<Interface> all = addresses.size() > 1 ? interfaces() : std::vector<Interface>();
  enum class Promise { neighbour, name, routed, own };
  const auto promise_of = [&](const std::string& text) {
    const std::string address = address_bytes(Address::parse(text).host);
    Promise promise = address.empty() ? Promise::name : Promise::routed;
    for (const Interface& interface : all) {
      if (interface.address == address) {
        return Promise::own;
      }
      promise = interface.is_attached_to(address) ? Promise::neighbour : promise;
    }
    return promise;
  };
  std::ranges::stable_sort(
      addresses, [&](const auto& a, const auto& b) { return promise_of(a) < promise_of(b); });
}

std::string interface_with(const std::string& host) {
  const std::string address = address_bytes(host);
  const std::vector<Interface> all = interfaces();
  const auto found = std::ranges::find(all, address, &Interface::address);
  return found != all.end() ? found->name : "";
}

std::uint16_t free_port() {
  // Linux gives ports from 32768 up to any program that connects, or that asks for a free one, so
  // one of those could be taken before its user binds it. Kubernetes has those from 30000.
  std::uniform_int_distribution<std::uint16_t> ports(20000, 29999);
  std::random_device random;
  const os::Descriptor probe(
      os::checked(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), "make a socket"));
  constexpr int max_tries = 100;
  for (int tries = 0; tries < max_tries; ++tries) {
    const sockaddr_in address{AF_INET, htons(ports(random)), {htonl(INADDR_ANY)}, {}};
    if (::bind(probe.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0) {
      return ntohs(address.sin_port);
    }
  }
  os::throw_errno("find a free port");
}

}  // namespace callsign::transport
