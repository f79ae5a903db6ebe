#pragma once

#include "store/object_store.hpp"
#include "store/peers.hpp"
#include "store/spiller.hpp"

namespace callsign::worker {

/// Wires an ObjectStore to the disk and to other workers.
class Storage final : ObjectStore::Effects {
 public:
  using Send = std::function<void(DriverId driver, wire::Message&& message)>;

  Storage(const ObjectStore::Settings& settings, const std::filesystem::path& spill_directory,
          std::uint64_t max_payload_bytes, transport::Network& network, Log& log, Send send)
      : send_(std::move(send)),
        store_(settings, *this),
        spiller_(network.loop(), spill_directory,
                 [this](wire::Payload on_disk, const std::string& problem) {
                   store_.spilled(std::move(on_disk), problem);
                 }),
        peers_(
            network, "a worker on " + settings.host, max_payload_bytes, log,
            [this](DriverId driver, wire::ObjectName name, wire::Payload unfinished) {
              store_.pulling(driver, name, std::move(unfinished));
            },
            [this](DriverId driver, wire::ObjectName name, wire::Payload payload) {
              store_.pulled(driver, name, std::move(payload));
            }) {}

  ObjectStore& store() { return store_; }
  Peers& peers() { return peers_; }

 private:
  void send(DriverId driver, wire::Message&& message) override {
    send_(driver, std::move(message));
  }
  void pull(DriverId driver, const wire::Hold& hold) override { peers_.pull(driver, hold); }
  void spill(const wire::Payload& payload) override { spiller_.spill(payload); }

  Send send_;
  ObjectStore store_;
  Spiller spiller_;
  Peers peers_;
};

}  // namespace callsign::worker
