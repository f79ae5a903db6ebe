#pragma once

#include "link/ids.hpp"
#include "wire/messages.hpp"

#include <deque>
#include <list>
#include <map>
#include <optional>
#include <set>

namespace callsign::worker {

/// The objects that a worker holds for its drivers: who leases each, and which go to disk.
///
/// A state machine with no I/O, clock or thread, like the Dispatcher. A new object's answer waits
/// until there is room for it, which is what slows a driver down to the speed of the disk.
class ObjectStore {
 public:
  class Effects {
   public:
    virtual ~Effects() = default;
    virtual void send(DriverId driver, wire::Message&& message) = 0;
    /// Fetches an object from another worker. The outcome must be passed to `pulled`.
    virtual void pull(DriverId driver, const wire::Hold& hold) = 0;
    /// Writes a payload to disk. The store waits for `spilled` before it calls this again.
    virtual void spill(const wire::Payload& payload) = 0;
  };

  struct Settings {
    std::string host;
    std::uint64_t max_bytes = UINT64_MAX;
    /// An object keeps its segment only if the descriptor's number is below this. Numbers are given
    /// out lowest first, so that bounds their count and leaves the higher ones for other uses.
    std::size_t descriptor_limit = bounds::max_mapped_objects;
  };

  ObjectStore(Settings settings, Effects& effects)
      : settings_(std::move(settings)), effects_(effects) {}

  /// Returns false if the message is not about objects.
  bool receive(DriverId driver, wire::Message& message);
  void driver_left(DriverId driver);

  /// Stores a call's result, and answers the call once there is room for it.
  void keep_result(DriverId driver, wire::ObjectName name, wire::Result&& result);
  /// Sends the results that wait for room to their drivers instead.
  void drain();
  /// Returns the object and marks it as recently used. Null unless the driver leases it.
  const wire::Payload* use(DriverId driver, wire::ObjectName name);

  /// An object has begun to arrive, from its driver or from another worker. Others may fetch it
  /// now.
  void arriving(DriverId driver, wire::ObjectName name, wire::Payload unfinished);
  void pulling(DriverId driver, wire::ObjectName name, wire::Payload unfinished);
  /// The payload is empty if the other worker didn't supply it.
  void pulled(DriverId driver, wire::ObjectName name, wire::Payload payload);
  void spilled(wire::Payload on_disk, const std::string& problem);

  bool empty() const {
    return objects_.empty() && arrivals_.empty() && pulling_.empty() && unfinished_.empty();
  }
  std::size_t size() const { return objects_.size(); }
  void describe(wire::Load& load) const;

 private:
  struct Object {
    wire::Payload payload;
    std::set<DriverId> leases{};
    /// Its place in `in_memory_`, unless it is on disk.
    std::optional<std::list<wire::ObjectName>::iterator> place{};
  };

  /// An object that waits for room.
  struct Arrival {
    DriverId driver;
    wire::ObjectName name;
    wire::Payload payload;
    std::optional<wire::Result> result{};
    bool on_disk = false;
  };

  wire::Payload find(wire::ObjectName name) const;
  void hold(DriverId driver, const wire::Hold& hold);
  void arrive(Arrival arrival);
  void release(DriverId driver, wire::ObjectName name);
  void admit_arrivals();
  void admit(Arrival& arrival);
  void refuse(const Arrival& arrival, const std::string& problem);
  void leave_memory(Object& object);

  Settings settings_;
  Effects& effects_;
  std::map<wire::ObjectName, Object> objects_;
  /// The least recently used first.
  std::list<wire::ObjectName> in_memory_;
  std::deque<Arrival> arrivals_;
  std::set<std::pair<DriverId, wire::ObjectName>> pulling_;
  /// From `arriving` until the driver is answered.
  std::map<std::pair<wire::ObjectName, DriverId>, wire::Payload> unfinished_;
  /// The object being spilled. The payload distinguishes it from a later one of the same name.
  std::optional<std::pair<wire::ObjectName, wire::Payload>> spilling_;
  std::uint64_t memory_bytes_ = 0;
  std::uint64_t disk_bytes_ = 0;
  std::uint64_t pulled_bytes_ = 0;
};

}  // namespace callsign::worker
