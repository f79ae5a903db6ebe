#include "transport/handshakes.hpp"

#include "bounds.hpp"
#include "os/descriptor.hpp"
#include "os/tcp.hpp"

#include <fcntl.h>
#include <sys/socket.h>

#include <algorithm>

namespace callsign::transport {
namespace {

/// A server sends its greeting of 64 bytes to anyone. It sends its WELCOME of 170 only to a client
/// that knows its public key, which comes from the cluster's secret.
bool was_welcomed(const os::TcpFacts& facts) { return facts.bytes_written >= 64 + 170; }

}  // namespace

void PendingHandshakes::accepted(int descriptor) {
  forget(descriptor);
  const std::optional<os::TcpFacts> facts = os::TcpFacts::of(descriptor);
  if (!facts || facts->local_port != port_) {
    return;
  }
  pending_[descriptor] = {facts->remote_host, ++accepted_};
  by_host_[facts->remote_host][accepted_] = descriptor;
  if (pending_.size() > bounds::max_handshakes) {
    const auto rank = [](const auto& host) {
      return std::pair(host.second.size(), UINT64_MAX - host.second.begin()->first);
    };
    const auto busiest = std::ranges::max_element(
        by_host_, [&](const auto& a, const auto& b) { return rank(a) < rank(b); });
    end_if_stranger(busiest->second.begin()->second, 0);
  }
}

void PendingHandshakes::forget(int descriptor) {
  if (const auto connection = pending_.extract(descriptor)) {
    const auto host = by_host_.find(connection.mapped().host);
    host->second.erase(connection.mapped().serial);
    if (host->second.empty()) {
      by_host_.erase(host);
    }
  }
}

void PendingHandshakes::end_if_stranger(int descriptor, std::uint64_t least_bytes) {
  // ZeroMQ reports connections late, so the number may be reused at any time. Work on a duplicate.
  const os::Descriptor copy(::fcntl(descriptor, F_DUPFD_CLOEXEC, 0));
  const int steady = copy ? copy.get() : descriptor;
  const std::optional<os::TcpFacts> facts = os::TcpFacts::of(steady);
  if (facts && facts->local_port == port_ && !was_welcomed(*facts)) {
    if (facts->bytes_received < least_bytes) {
      return;
    }
    ::shutdown(steady, SHUT_RDWR);
  }
  forget(descriptor);
}

void PendingHandshakes::tick() {
  for (auto next = pending_.begin(); next != pending_.end();) {
    end_if_stranger((next++)->first, bounds::max_handshake_bytes);
  }
}

}  // namespace callsign::transport
