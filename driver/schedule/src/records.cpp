#include "records.hpp"

#include "text/wording.hpp"

#include <numeric>

namespace callsign::driver::schedule {
namespace {

/// Counts only the kinds that are `wanted`.
inline bool fit_together(const Resources& held, const Resources& wanted, const Resources& all) {
  return all_amounts(wanted, [&](const std::string& kind, std::uint64_t amount) {
    return amount_of(held, kind) + amount <= amount_of(all, kind);
  });
}

}  // namespace

std::string ReadyQueue::needs() const {
  const std::string each = describe(cpus, resources, cpu_share);
  return ranks > 0 ? each + " for each of " + counted(ranks, "rank") : each;
}

std::size_t ReadyQueue::ready_calls() const {
  return has_runs ? std::transform_reduce(ready.begin(), ready.end(), std::size_t{0}, std::plus(),
                                          std::mem_fn(&Task::rows))
                  : ready.size();
}

const ReadyQueue::Route* ReadyQueue::route_to(const Worker& worker) const {
  const auto found =
      std::ranges::find_if(routes, [&](const Route& route) { return route.group == worker.group; });
  return found != routes.end() ? &*found : nullptr;
}

bool Worker::has_too_many_parents(const ReadyQueue& queue, std::uint32_t most_per_cpu) const {
  const auto found = parents.find({queue.function, queue.depth});
  return found != parents.end() && found->second >= most_per_cpu * capacity.cpus;
}

bool Worker::has_room_to_start(const ReadyQueue& queue) const {
  const std::int64_t more = cpus_for(queue);
  return (more == 0 || cpus + more <= capacity.cpus) &&
         fit_together(resources, queue.resources, capacity.resources);
}

std::uint64_t Worker::room_beside(const ReadyQueue& queue, std::int64_t held_cpus,
                                  std::int64_t held_shares, const Resources& held) const {
  std::uint64_t room = UINT32_MAX;
  if (const std::int64_t each = queue.cpu_thousandths(); each > 0) {
    const std::int64_t left = (capacity.cpus - held_cpus) * whole_unit - held_shares;
    room = static_cast<std::uint64_t>(std::max<std::int64_t>(left, 0) / each);
  }
  for (const auto& [kind, amount] : queue.resources) {
    const std::uint64_t all = amount_of(capacity.resources, kind);
    const std::uint64_t left = all - std::min(all, amount_of(held, kind));
    // Shares of different GPUs don't add up.
    const bool is_share = kind == gpu_resource && amount < whole_unit;
    room = std::min(
        room, is_share ? left / whole_unit * (whole_unit / amount) + left % whole_unit / amount
                       : left / amount);
  }
  return room;
}

std::uint64_t Worker::room_beside_actors(const ReadyQueue& queue) const {
  // An actor never gives a CPU back, so it may borrow only from the actors that could have made it.
  std::int64_t shares = cpu_shares;
  if (queue.function->role == Role::constructor) {
    for (auto lent = lent_by_actors.lower_bound(queue.depth); lent != lent_by_actors.end();
         ++lent) {
      shares += lent->second;
    }
  }
  return std::min(
      room_beside(queue, actors_cpus, shares, actors_resources),
      room_beside(queue, load.actors_cpus, load.actors_cpu_share, load.actors_resources));
}

bool Worker::fits_beside_reported_actors(const ReadyQueue& queue) const {
  return room_beside(queue, load.actors_cpus, load.actors_cpu_share, load.actors_resources) > 0;
}

bool Worker::fits_beside_actors(const ReadyQueue& queue) const {
  // This is asked for every task, and most workers have no actor.
  const bool has_none = actors_cpus + cpu_shares + load.actors_cpus + load.actors_cpu_share == 0 &&
                        queue.resources.empty() && lent_by_actors.empty();
  return has_none || room_beside_actors(queue) > 0;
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
