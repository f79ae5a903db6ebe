#include "os/tcp.hpp"

#include <linux/sockios.h>
#include <linux/tcp.h>
#include <netdb.h>
#include <netinet/in.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <cerrno>
#include <memory>

namespace callsign::os {
namespace {

void set_option(const Descriptor& socket, int level, int name, int value) {
  ::setsockopt(socket.get(), level, name, &value, sizeof value);
}

/// An accepted socket inherits its listener's options.
Descriptor open_tcp(const std::string& host, std::uint16_t port, bool listens) {
  addrinfo wanted{};
  wanted.ai_socktype = SOCK_STREAM;
  wanted.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV;
  addrinfo* found = nullptr;
  errno = EINVAL;
  checked(::getaddrinfo(host.c_str(), std::to_string(port).c_str(), &wanted, &found) == 0 ? 0 : -1,
          "read an IP address");
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> place(found, ::freeaddrinfo);
  Descriptor socket(checked(
      ::socket(place->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), "make a socket"));
  set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);
  set_option(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
  set_option(socket, IPPROTO_TCP, TCP_KEEPIDLE, 15);
  set_option(socket, IPPROTO_TCP, TCP_KEEPINTVL, 5);
  set_option(socket, IPPROTO_TCP, TCP_USER_TIMEOUT, 60'000);
  if (listens) {
    set_option(socket, SOL_SOCKET, SO_REUSEADDR, 1);
    set_option(socket, IPPROTO_IPV6, IPV6_V6ONLY, 0);
    checked(::bind(socket.get(), place->ai_addr, place->ai_addrlen), "bind a port");
    checked(::listen(socket.get(), SOMAXCONN), "listen on a port");
  } else if (::connect(socket.get(), place->ai_addr, place->ai_addrlen) != 0 &&
             errno != EINPROGRESS) {
    throw_errno("connect");
  }
  return socket;
}

}  // namespace

Descriptor dial_tcp(const std::string& host, std::uint16_t port) {
  return open_tcp(host, port, false);
}

Descriptor listen_tcp(const std::string& host, std::uint16_t port) {
  return open_tcp(host, port, true);
}

Descriptor accept_tcp(int listener) {
  const int socket = ::accept4(listener, nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK);
  return Descriptor(socket < 0 && errno == EAGAIN ? -1 : checked(socket, "take a connection"));
}

void cork_tcp(int socket, bool is_corked) {
  const int value = is_corked ? 1 : 0;
  ::setsockopt(socket, IPPROTO_TCP, TCP_CORK, &value, sizeof value);
}

std::uint16_t local_port(int socket) {
  // sockaddr_in has the port at the same offset.
  sockaddr_in6 local{};
  socklen_t size = sizeof local;
  ::getsockname(socket, reinterpret_cast<sockaddr*>(&local), &size);
  return ntohs(local.sin6_port);
}

std::optional<TcpFacts> TcpFacts::of(int descriptor) {
  sockaddr_in6 local{};
  sockaddr_in6 remote{};
  tcp_info info{};
  socklen_t local_size = sizeof local;
  socklen_t remote_size = sizeof remote;
  socklen_t info_size = sizeof info;
  int unacknowledged = 0;
  // In this order, an ACK between the first two calls counts bytes twice but never loses any.
  if (::ioctl(descriptor, SIOCOUTQ, &unacknowledged) != 0 ||
      ::getsockopt(descriptor, IPPROTO_TCP, TCP_INFO, &info, &info_size) != 0 ||
      ::getsockname(descriptor, reinterpret_cast<sockaddr*>(&local), &local_size) != 0 ||
      ::getpeername(descriptor, reinterpret_cast<sockaddr*>(&remote), &remote_size) != 0) {
    return std::nullopt;
  }
  // sockaddr_in and sockaddr_in6 have the port at the same offset.
  remote.sin6_port = 0;
  const std::size_t host_size =
      remote.sin6_family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6);
  return TcpFacts{ntohs(local.sin6_port), std::string(reinterpret_cast<char*>(&remote), host_size),
                  info.tcpi_bytes_received,
                  info.tcpi_bytes_acked + static_cast<std::uint64_t>(unacknowledged)};
}

}  // namespace callsign::os
