#include "records.hpp"

namespace callsign::driver::schedule {
namespace {

/// Counts only the kinds that are `wanted`.
inline bool fit_together(const Resources& held, const Resources& wanted, const Resources& all) {
  return all_amounts(wanted, [&](const std::string& kind, std::uint64_t amount) {
    return amount_of(held, kind) + amount <= amount_of(all, kind);
  });
}

}  // namespace

const ReadyQueue::Route* ReadyQueue::route_to(const Worker& worker) const {
  const auto found =
      std::ranges::find_if(routes, [&](const Route& route) { return route.group == worker.group; });
  return found != routes.end() ? &*found : nullptr;
}

bool Worker::has_room_to_start(const ReadyQueue& queue) const {
  return cpus + queue.cpus <= capacity.cpus &&
         fit_together(resources, queue.resources, capacity.resources);
}

bool Worker::fits_beside_reported_actors(const ReadyQueue& queue) const {
  return std::uint64_t{load.actors_cpus} + queue.cpus <= capacity.cpus &&
         fit_together(load.actors_resources, queue.resources, capacity.resources);
}

bool Worker::fits_beside_actors(const ReadyQueue& queue) const {
  return actors_cpus + queue.cpus <= capacity.cpus &&
         fit_together(actors_resources, queue.resources, capacity.resources) &&
         fits_beside_reported_actors(queue);
}

bool Worker::has_some_of(const Resources& wanted) const {
  return all_amounts(wanted, [this](const std::string& kind, std::uint64_t /*amount*/) {
    return amount_of(resources, kind) < amount_of(capacity.resources, kind);
  });
}

bool Worker::has_all_of(const Resources& wanted) const {
  return all_amounts(wanted, [this](const std::string& kind, std::uint64_t amount) {
    return amount_of(resources, kind) + amount_of(load.others_resources, kind) + amount <=
           amount_of(capacity.resources, kind);
  });
}

bool Worker::is_short_of_resources() const {
  return !fit_together(load.others_resources, resources, capacity.resources);
}

}  // namespace callsign::driver::schedule
