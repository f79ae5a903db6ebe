// The orders in which the Scheduler keeps a pool's workers, so that it finds the best for a task by
// looking at a few, however many there are.
#include "scheduler/scheduler.hpp"

#include <algorithm>

namespace callsign::driver {
namespace {

/// How far down an order to look.
constexpr std::size_t most_looks = 32;
/// Work ahead is compared in these steps, so that short tasks go in runs, and in fewer frames.
constexpr std::chrono::microseconds run_length{128};

template <class Test>
inline bool all_amounts(const Resources& resources, const Test& test) {
  return resources.empty() ||
         std::all_of(resources.begin(), resources.end(),
                     [&](const auto& entry) { return test(entry.first, entry.second); });
}

/// Counts only the kinds that are `wanted`.
inline bool fit_together(const Resources& held, const Resources& wanted, const Resources& all) {
  return all_amounts(wanted, [&](const std::string& kind, std::uint64_t amount) {
    return amount_of(held, kind) + amount <= amount_of(all, kind);
  });
}

template <class Rank>
void move_rank(std::set<Rank>& ranks, typename std::set<Rank>::iterator& at,
               typename Rank::Room room, std::int64_t load) {
  at->room = room;
  at->load = load;
  if ((at != ranks.begin() && *at < *std::prev(at)) ||
      (std::next(at) != ranks.end() && *std::next(at) < *at)) {
    at = ranks.insert(ranks.extract(at)).position;
  }
}

}  // namespace

bool Scheduler::Worker::fits_beside_reported_actors(const Lane& lane) const {
  return std::uint64_t{load.actors_cpus} + lane.cpus <= capacity.cpus &&
         fit_together(load.actors_resources, lane.resources, capacity.resources);
}

bool Scheduler::Worker::fits_beside_actors(const Lane& lane) const {
  return actors_cpus + lane.cpus <= capacity.cpus &&
         fit_together(actors_resources, lane.resources, capacity.resources) &&
         fits_beside_reported_actors(lane);
}

bool Scheduler::Worker::has_room_to_start(const Lane& lane) const {
  return cpus + lane.cpus <= capacity.cpus &&
         fit_together(resources, lane.resources, capacity.resources);
}

bool Scheduler::Worker::has_some_of(const Resources& wanted) const {
  return all_amounts(wanted, [this](const std::string& kind, std::uint64_t /*amount*/) {
    return amount_of(resources, kind) < amount_of(capacity.resources, kind);
  });
}

bool Scheduler::Worker::has_all_of(const Resources& wanted) const {
  return all_amounts(wanted, [this](const std::string& kind, std::uint64_t amount) {
    return amount_of(resources, kind) + amount_of(load.others_resources, kind) + amount <=
           amount_of(capacity.resources, kind);
  });
}

void Scheduler::rerank(Worker& worker) {
  const bool is_free = worker.pool != nullptr && worker.excess() < 0;
  free_workers_ =
      free_workers_ + (is_free ? 1 : 0) - (std::exchange(worker.counted_free, is_free) ? 1 : 0);
  const bool is_short =
      !fit_together(worker.load.others_resources, worker.resources, worker.capacity.resources);
  const bool is_overloaded =
      worker.pool != nullptr && std::max<std::int64_t>(std::min(worker.excess(), worker.cpus),
                                                       is_short ? 1 : 0) > worker.recalled_cpus;
  if (is_overloaded && !worker.counted_overloaded) {
    overloaded_.insert(worker.id);
  } else if (!is_overloaded && worker.counted_overloaded) {
    overloaded_.erase(worker.id);
  }
  worker.counted_overloaded = is_overloaded;
  if (worker.pool == nullptr) {
    return;
  }
  // Where others compete, one more task waits there: a worker can give its fair share only to a
  // driver that has something queued when a CPU comes free.
  const bool open = worker.cpus < worker.capacity.cpus + (worker.load.others_cpus > 0 ? 1 : 0);
  const bool usable =
      std::max<std::int64_t>(worker.actors_cpus, worker.load.actors_cpus) < worker.capacity.cpus &&
      worker.capacity.admits(worker.tasks.size(), worker.bytes, 0);
  move_rank(worker.pool->ranks, worker.rank,
            !usable ? Rank::Room::none : (open ? Rank::Room::open : Rank::Room::ahead_only),
            open ? worker.excess() + worker.staging_cpus
                 : worker.expected / (run_length * worker.capacity.cpus));
  rank_by_resources(worker);
}

void Scheduler::rank_by_resources(Worker& worker) {
  for (auto& [kind, ranks] : worker.pool->ranks_by_resource) {
    const auto [place, is_new] = worker.resource_ranks.try_emplace(kind);
    if (is_new) {
      place->second = ranks.insert(*worker.rank).first;
    }
    const auto amount = [&kind = kind](const Resources& of) {
      return static_cast<std::int64_t>(amount_of(of, kind));
    };
    const std::int64_t left = amount(worker.capacity.resources) - amount(worker.resources);
    move_rank(ranks, place->second, left > 0 ? worker.rank->room : Rank::Room::spent,
              amount(worker.load.others_resources) - left);
  }
}

/// Starts to keep that order, unless it is kept.
void Scheduler::rank_by_resource(Pool& pool, const std::string& kind) {
  if (pool.ranks_by_resource.try_emplace(kind).second) {
    for (const Rank& rank : pool.ranks) {
      rank_by_resources(*rank.worker);
    }
  }
}

void Scheduler::unrank(Worker& worker) {
  worker.pool->ranks.erase(worker.rank);
  for (const auto& [kind, place] : std::exchange(worker.resource_ranks, {})) {
    worker.pool->ranks_by_resource.at(kind).erase(place);
  }
  worker.pool = nullptr;
}

/// Looks at a pool's best workers by CPUs, then by each of the lane's resources, and then at its
/// hints, until one `suffices`.
template <class Test>
bool Scheduler::any_of_best(const Pool& pool, const Lane& lane, const Test& suffices) {
  const auto any_of_first = [&](const std::set<Rank>& ranks) {
    auto rank = ranks.begin();
    for (std::size_t looks = 0; looks < most_looks && rank != ranks.end(); ++looks, ++rank) {
      if (suffices(*rank->worker)) {
        return true;
      }
    }
    return false;
  };
  const auto any_by_resource = [&](const auto& need) {
    return any_of_first(pool.ranks_by_resource.at(need.first));
  };
  const auto hint_suffices = [&](WorkerId id) {
    const auto hinted = workers_.find(id);
    return hinted != workers_.end() && hinted->second.pool == &pool && suffices(hinted->second);
  };
  return any_of_first(pool.ranks) ||
         std::any_of(lane.resources.begin(), lane.resources.end(), any_by_resource) ||
         std::any_of(lane.hints.begin(), lane.hints.end(), hint_suffices);
}

/// A worker may suit a lane and be among the best in no one order. So each tick looks at a few
/// more, and in time at all.
void Scheduler::search_further(Lane& lane) {
  if (worker_ids_.size() <= most_looks) {
    return;
  }
  std::vector<WorkerId> found;
  auto next = worker_ids_.upper_bound(lane.searched_to);
  for (std::size_t looks = 0; looks < most_looks; ++looks, ++next) {
    next = next != worker_ids_.end() ? next : worker_ids_.begin();
    lane.searched_to = *next;
    const Worker& worker = workers_.at(*next);
    if (lane.route_to(worker) != nullptr && worker.fits_beside_actors(lane) &&
        !awaits_compile(lane.queue.front(), worker)) {
      found.push_back(*next);
    }
  }
  if (!found.empty()) {
    lane.hints = std::move(found);
  }
}

Duration Scheduler::longest_search() const {
  return bounds::tick * static_cast<Duration::rep>(worker_ids_.size() / most_looks);
}

/// The best in rank that has the lane's other resources free, or else some of each. Only a lane
/// that needs those, one that actors crowd, or one whose variant is being compiled, looks past the
/// first. `passed_over` is set if a worker was left out for that last reason.
Scheduler::Worker* Scheduler::best_worker(const Task& task, bool* passed_over) {
  const Lane& lane = *task.lane;
  Worker* best = nullptr;
  const auto merit = [&](const Worker& worker) {
    return std::tuple(worker.rank->room, !worker.has_all_of(lane.resources), *worker.rank);
  };
  const auto consider = [&](Worker& worker) {
    if (awaits_compile(task, worker)) {
      if (passed_over != nullptr) {
        *passed_over = true;
      }
      return false;
    }
    if (!worker.fits_beside_actors(lane) || !worker.has_some_of(lane.resources)) {
      return false;
    }
    best = best == nullptr || merit(worker) < merit(*best) ? &worker : best;
    return worker.rank->room != Rank::Room::open || worker.has_all_of(lane.resources);
  };
  for (const Lane::Route& route : lane.routes) {
    const Pool& pool = *route.pool;
    const auto is_on_offer = [&](const std::string& kind, std::uint64_t /*amount*/) {
      const std::set<Rank>& ranks = pool.ranks_by_resource.at(kind);
      return (pool.awaited_in_pass != pass_ || !pool.awaited.contains(kind)) && !ranks.empty() &&
             ranks.begin()->room != Rank::Room::spent;
    };
    if (pool.blocked_in_pass != pass_ && all_amounts(lane.resources, is_on_offer)) {
      any_of_best(pool, lane, consider);
    }
  }
  return best;
}

bool Scheduler::has_room_beside_actors(const Pool& pool, const Lane& lane) {
  return any_of_best(pool, lane,
                     [&](const Worker& worker) { return worker.fits_beside_actors(lane); });
}

}  // namespace callsign::driver
