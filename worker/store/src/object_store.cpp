#include "store/object_store.hpp"

#include "text/wording.hpp"

#include <fmt/core.h>

#include <utility>

namespace callsign::worker {
namespace {

bool share_memory(const wire::Payload& a, const wire::Payload& b) {
  return a.piece(0).data == b.piece(0).data;
}

}  // namespace

bool ObjectStore::receive(DriverId driver, wire::Message& message) {
  if (const auto* held = std::get_if<wire::Hold>(&message)) {
    hold(driver, *held);
  } else if (auto* object = std::get_if<wire::Object>(&message)) {
    if (object->value.empty()) {
      throw BadMessage("an object has no value");
    }
    arrive({driver, object->name, std::move(object->value)});
  } else if (const auto* fetch = std::get_if<wire::Fetch>(&message)) {
    const wire::Payload value = find(fetch->name);
    effects_.send(driver, wire::Object{fetch->name, value, !value.empty()});
  } else if (const auto* released = std::get_if<wire::Release>(&message)) {
    release(driver, released->name);
  } else {
    return false;
  }
  return true;
}

/// Empty if the object is neither here nor arriving.
wire::Payload ObjectStore::find(wire::ObjectName name) const {
  if (const auto found = objects_.find(name); found != objects_.end()) {
    return found->second.payload;
  }
  const auto found = unfinished_.lower_bound({name, DriverId{}});
  return found != unfinished_.end() && found->first.first == name ? found->second : wire::Payload();
}

void ObjectStore::arriving(DriverId driver, wire::ObjectName name, wire::Payload unfinished) {
  unfinished_[{name, driver}] = std::move(unfinished);
  effects_.send(driver, wire::Holding{.name = name, .is_arriving = true});
}

void ObjectStore::hold(DriverId driver, const wire::Hold& hold) {
  const auto found = objects_.find(hold.name);
  if (found != objects_.end()) {
    found->second.leases.insert(driver);
    effects_.send(driver, wire::Holding{hold.name, true});
  } else if (!hold.source.empty() && pulling_.size() < bounds::max_transfers &&
             pulling_.emplace(driver, hold.name).second) {
    effects_.pull(driver, hold);
  } else {
    effects_.send(driver, wire::Holding{hold.name, false});
  }
}

void ObjectStore::pulling(DriverId driver, wire::ObjectName name, wire::Payload unfinished) {
  if (pulling_.contains({driver, name})) {
    arriving(driver, name, std::move(unfinished));
  }
}

void ObjectStore::pulled(DriverId driver, wire::ObjectName name, wire::Payload payload) {
  pulled_bytes_ += payload.size();
  if (pulling_.erase({driver, name}) == 0) {
    return;
  }
  if (payload.empty()) {
    unfinished_.erase({name, driver});
    effects_.send(driver, wire::Holding{name, false});
  } else {
    arrive({driver, name, std::move(payload)});
  }
}

void ObjectStore::keep_result(DriverId driver, wire::ObjectName name, wire::Result&& result) {
  wire::Payload payload = std::exchange(result.value, {});
  result.stored_bytes = payload.size();
  arrive({driver, name, std::move(payload), std::move(result)});
}

void ObjectStore::drain() {
  std::erase_if(arrivals_, [this](const Arrival& arrival) {
    if (arrival.result) {
      effects_.send(arrival.driver,
                    wire::Result{arrival.result->attempt, arrival.payload, arrival.result->run});
    }
    return arrival.result.has_value();
  });
  admit_arrivals();
}

void ObjectStore::arrive(Arrival arrival) {
  // An object with no segment is copied for each task, so the last descriptors go to large ones.
  constexpr std::size_t slow_to_copy_bytes = 16 * mebibyte;
  const std::size_t limit =
      settings_.descriptor_limit / (arrival.payload.size() < slow_to_copy_bytes ? 2 : 1);
  if (std::cmp_greater_equal(arrival.payload.segment(), limit)) {
    arrival.payload = wire::Payload(os::Buffer::copy_of(arrival.payload.piece(0).bytes()));
  }
  arrivals_.push_back(std::move(arrival));
  admit_arrivals();
}

void ObjectStore::admit_arrivals() {
  for (; !arrivals_.empty(); arrivals_.pop_front()) {
    Arrival& next = arrivals_.front();
    const std::uint64_t size = next.payload.size();
    if (next.on_disk || objects_.contains(next.name) ||
        size <= settings_.max_bytes - memory_bytes_) {
      admit(next);
      continue;
    }
    if (!spilling_) {
      spilling_ = size > settings_.max_bytes
                      ? std::pair(next.name, next.payload)
                      : std::pair(in_memory_.front(), objects_.at(in_memory_.front()).payload);
      effects_.spill(spilling_->second);
    }
    return;
  }
}

void ObjectStore::admit(Arrival& arrival) {
  const auto [entry, is_new] = objects_.try_emplace(arrival.name, Object{arrival.payload});
  if (is_new) {
    (arrival.on_disk ? disk_bytes_ : memory_bytes_) += arrival.payload.size();
  }
  if (is_new && !arrival.on_disk) {
    entry->second.place = in_memory_.insert(in_memory_.end(), arrival.name);
  }
  entry->second.leases.insert(arrival.driver);
  unfinished_.erase({arrival.name, arrival.driver});
  effects_.send(arrival.driver, arrival.result ? wire::Message(std::move(*arrival.result))
                                               : wire::Holding{arrival.name, true});
}

void ObjectStore::refuse(const Arrival& arrival, const std::string& problem) {
  unfinished_.erase({arrival.name, arrival.driver});
  const std::string text = fmt::format("the worker on {} cannot store {} of {}: {}", settings_.host,
                                       arrival.result ? "a result" : "an input",
                                       describe_bytes(arrival.payload.size()), problem);
  effects_.send(arrival.driver, arrival.result
                                    ? wire::Message(wire::Failure{arrival.result->attempt,
                                                                  ErrorKind::limit_exceeded, text})
                                    : wire::Holding{arrival.name, false, text});
}

void ObjectStore::spilled(wire::Payload on_disk, const std::string& problem) {
  const auto [name, payload] = *std::exchange(spilling_, std::nullopt);
  const auto object = objects_.find(name);
  if (!problem.empty()) {
    if (!arrivals_.empty()) {
      refuse(arrivals_.front(), fmt::format("its store of {} is full, and {}",
                                            describe_bytes(settings_.max_bytes), problem));
      arrivals_.pop_front();
    }
  } else if (object != objects_.end() && share_memory(object->second.payload, payload)) {
    leave_memory(object->second);
    disk_bytes_ += on_disk.size();
    object->second.payload = std::move(on_disk);
  } else if (!arrivals_.empty() && share_memory(arrivals_.front().payload, payload)) {
    arrivals_.front().payload = std::move(on_disk);
    arrivals_.front().on_disk = true;
  }
  admit_arrivals();
}

void ObjectStore::leave_memory(Object& object) {
  (object.place ? memory_bytes_ : disk_bytes_) -= object.payload.size();
  if (const auto place = std::exchange(object.place, std::nullopt)) {
    in_memory_.erase(*place);
  }
}

const wire::Payload* ObjectStore::use(DriverId driver, wire::ObjectName name) {
  const auto found = objects_.find(name);
  if (found == objects_.end() || !found->second.leases.contains(driver)) {
    return nullptr;
  }
  if (found->second.place) {
    in_memory_.splice(in_memory_.end(), in_memory_, *found->second.place);
  }
  return &found->second.payload;
}

void ObjectStore::release(DriverId driver, wire::ObjectName name) {
  const auto found = objects_.find(name);
  if (found != objects_.end() && found->second.leases.erase(driver) > 0 &&
      found->second.leases.empty()) {
    leave_memory(found->second);
    objects_.erase(found);
    admit_arrivals();
  }
}

void ObjectStore::driver_left(DriverId driver) {
  std::erase_if(arrivals_, [&](const Arrival& arrival) { return arrival.driver == driver; });
  std::erase_if(pulling_, [&](const auto& pull) { return pull.first == driver; });
  std::erase_if(unfinished_, [&](const auto& entry) { return entry.first.second == driver; });
  for (auto entry = objects_.begin(); entry != objects_.end();) {
    release(driver, entry++->first);
  }
  admit_arrivals();
}

void ObjectStore::describe(wire::Load& load) const {
  load.objects = static_cast<std::uint32_t>(objects_.size());
  load.stored_bytes = memory_bytes_;
  load.spilled_bytes = disk_bytes_;
  load.bytes_from_peers = pulled_bytes_;
}

}  // namespace callsign::worker
