#include "store/peers.hpp"

namespace callsign::worker {
namespace {

constexpr std::chrono::seconds silence_limit{5};
constexpr std::chrono::seconds idle_limit{5};

const wire::Goodbye farewell{ErrorKind::cancelled, "it has nothing more to fetch"};

}  // namespace

Peers::Peers(transport::Network& network, std::string name, std::uint64_t max_payload_bytes,
             Log& log, Pulled pulling, Pulled pulled)
    : network_(network),
      name_(std::move(name)),
      max_payload_bytes_(max_payload_bytes),
      log_(log),
      pulling_(std::move(pulling)),
      pulled_(std::move(pulled)) {}

Peers::~Peers() {
  for (auto& [key, peer] : peers_) {
    if (peer.client) {
      peer.client->close(farewell);
    }
  }
}

void Peers::pull(DriverId driver, const wire::Hold& hold) {
  const auto [entry, is_new] = peers_.try_emplace({hold.source, driver});
  Peer& peer = entry->second;
  if (is_new) {
    peer.driver = driver;
    connect(peer, hold.source);
  }
  peer.asked.push_back(hold.name);
  if (peer.client) {
    peer.client->send(wire::Fetch{hold.name});
  }
}

void Peers::connect(Peer& peer, const std::string& address) {
  const auto end = [&peer](const auto&... /*why*/) { peer.ended = true; };
  try {
    peer.client.emplace(
        network_, address, wire::Channel(wire::Channel::Storage::segments, max_payload_bytes_),
        transport::Client::Callbacks{
            [this, &peer](wire::Message&& message) { receive(peer, std::move(message)); }, end, end,
            [] {},
            [this, &peer](wire::ObjectName name, wire::Payload unfinished) {
              arriving(peer, name, std::move(unfinished));
            }});
    peer.client->send(wire::Hello{.driver = name_, .is_worker = true});
  } catch (const Error&) {
    end();
  }
}

void Peers::arriving(const Peer& peer, wire::ObjectName name, wire::Payload unfinished) const {
  if (std::ranges::find(peer.asked, name) != peer.asked.end()) {
    pulling_(peer.driver, name, std::move(unfinished));
  }
}

void Peers::receive(Peer& peer, wire::Message&& message) {
  if (std::holds_alternative<wire::Welcome>(message)) {
    return;
  }
  auto* object = std::get_if<wire::Object>(&message);
  if (object == nullptr || peer.asked.empty() || peer.asked.front() != object->name) {
    peer.ended = true;
    return;
  }
  peer.asked.pop_front();
  pulled_(peer.driver, object->name, std::move(object->value));
}

bool Peers::flush() {
  bool failed = false;
  for (auto entry = peers_.begin(); entry != peers_.end();) {
    Peer& peer = entry->second;
    if (!peer.ended) {
      peer.client->flush();
    }
    if (!peer.ended) {
      ++entry;
      continue;
    }
    if (peer.client) {
      peer.client->close(farewell);
    }
    if (!peer.asked.empty()) {
      log_.note("cannot fetch from " + entry->first.first +
                "; the driver will pass its objects on");
    }
    for (const wire::ObjectName name : peer.asked) {
      pulled_(peer.driver, name, {});
      failed = true;
    }
    entry = peers_.erase(entry);
  }
  return failed;
}

void Peers::tick() {
  for (auto& [key, peer] : peers_) {
    peer.idle = peer.asked.empty() ? peer.idle + bounds::tick : Duration(0);
    if (!peer.ended && (peer.client->tick() > silence_limit || peer.idle > idle_limit)) {
      peer.ended = true;
    }
  }
}

}  // namespace callsign::worker
