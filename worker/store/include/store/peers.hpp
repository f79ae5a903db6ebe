#pragma once

#include "link/ids.hpp"
#include "link/log.hpp"
#include "transport/client.hpp"

#include <map>

namespace callsign::worker {

/// A worker's connections to other workers, from which it fetches objects.
class Peers {
 public:
  /// The payload is empty if the fetch failed. Never called from inside `pull`.
  using Pulled = std::function<void(DriverId driver, wire::ObjectName name, wire::Payload payload)>;

  /// `pulling` may come first, with a payload that has begun to arrive.
  Peers(transport::Network& network, std::string name, std::uint64_t max_payload_bytes, Log& log,
        Pulled pulling, Pulled pulled);
  Peers(const Peers&) = delete;
  Peers& operator=(const Peers&) = delete;
  ~Peers();

  void pull(DriverId driver, const wire::Hold& hold);
  /// Sends the queued requests. Returns whether any fetch has failed.
  bool flush();
  /// Call every bounds::tick.
  void tick();

 private:
  struct Peer {
    DriverId driver{};
    std::optional<transport::Client> client{};
    /// Answers come in this order.
    std::deque<wire::ObjectName> asked{};
    Duration idle{0};
    bool ended = false;
  };

  void connect(Peer& peer, const std::string& address);
  void arriving(const Peer& peer, wire::ObjectName name, wire::Payload unfinished) const;
  void receive(Peer& peer, wire::Message&& message);

  transport::Network& network_;
  std::string name_;
  std::uint64_t max_payload_bytes_;
  Log& log_;
  Pulled pulling_;
  Pulled pulled_;
  /// By address and driver. An object may come only as fast as its driver uploads it, and that must
  /// not hold up other drivers' objects.
  std::map<std::pair<std::string, DriverId>, Peer> peers_;
};

}  // namespace callsign::worker
