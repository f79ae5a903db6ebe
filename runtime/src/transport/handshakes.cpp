#include "transport/handshakes.hpp"

#include "bounds.hpp"
#include "os/descriptor.hpp"
#include "os/tcp.hpp"

#include <fcntl.h>
#include <sys/socket.h>

#include <algorithm>
#include <vector>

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
    make_room();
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

void PendingHandshakes::make_room() {
  const auto rank = [](const auto& host) {
    return std::pair(host.second.size(), UINT64_MAX - host.second.begin()->first);
  };
  const std::map<std::uint64_t, int>& busiest =
      std::max_element(by_host_.begin(), by_host_.end(), [&](const auto& a, const auto& b) {
        return rank(a) < rank(b);
      })->second;
  const auto stranger = std::find_if(busiest.begin(), busiest.end(), [](const auto& entry) {
    const std::optional<os::TcpFacts> facts = os::TcpFacts::of(entry.second);
    return !facts || !was_welcomed(*facts);
  });
  const bool has_stranger = stranger != busiest.end();
  const int descriptor = (has_stranger ? stranger : busiest.begin())->second;
  // ZeroMQ reports a connection late, so its number may be a key holder's by now.
  const os::Descriptor copy(::fcntl(descriptor, F_DUPFD_CLOEXEC, 0));
  const std::optional<os::TcpFacts> facts = os::TcpFacts::of(copy ? copy.get() : descriptor);
  if (facts && facts->local_port == port_ && !(has_stranger && was_welcomed(*facts))) {
    ::shutdown(copy ? copy.get() : descriptor, SHUT_RDWR);
  }
  forget(descriptor);
}

void PendingHandshakes::tick() {
  std::vector<int> ended;
  for (const auto& [descriptor, connection] : pending_) {
    const os::Descriptor copy(::fcntl(descriptor, F_DUPFD_CLOEXEC, 0));
    const std::optional<os::TcpFacts> facts = os::TcpFacts::of(copy.get());
    if (facts && facts->local_port == port_ && !was_welcomed(*facts) &&
        facts->bytes_received > bounds::max_handshake_bytes) {
      ::shutdown(copy.get(), SHUT_RDWR);
      ended.push_back(descriptor);
    }
  }
  for (const int descriptor : ended) {
    forget(descriptor);
  }
}

}  // namespace callsign::transport
