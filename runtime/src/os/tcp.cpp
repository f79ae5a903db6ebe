#include "os/tcp.hpp"

#include <linux/sockios.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

namespace callsign::os {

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
