#include "placement.hpp"

#include "gang_places.hpp"

namespace callsign::driver::schedule {
namespace {

/// How far down an order of workers to look.
constexpr std::size_t most_looks = 32;
/// What a byte is taken to cost on its way to another worker.
constexpr std::chrono::nanoseconds time_per_byte{1};

}  // namespace

std::uint64_t largest_payload(const Task& task) {
  return std::max({task.request.arguments.size(), task.extras ? task.extras->checkpoint.size() : 0,
                   task.extras ? task.extras->inputs.size() : 0});
}

/// Looks at a group's best workers by CPUs, then by each of the queue's resources, and then at its
/// hints, until one `suffices`.
template <class Test>
bool Placement::any_of_best(const WorkerGroup& group, const ReadyQueue& queue,
                            const Test& suffices) {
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
    return any_of_first(group.ranks_by_resource.at(need.first));
  };
  const auto hint_suffices = [&](WorkerId id) {
    Worker* hinted = workers_.find(id);
    return hinted != nullptr && hinted->group == &group && suffices(*hinted);
  };
  return any_of_first(group.ranks) || std::ranges::any_of(queue.resources, any_by_resource) ||
         std::ranges::any_of(queue.hints, hint_suffices);
}

/// This looks past the first in rank only if the task needs other resources, if actors crowd it, or
/// if its variant is being compiled.
Worker* Placement::best_worker(const Task& task, HeldBack* held_back) {
  const ReadyQueue& queue = *task.queue;
  Worker* best = nullptr;
  const auto merit = [&](const Worker& worker) {
    return std::tuple(worker.rank->room, !worker.has_all_of(queue.resources), *worker.rank);
  };
  const auto consider = [&](Worker& worker) {
    const bool has_parents = worker.parent_count > 0 &&
                             worker.has_too_many_parents(
                                 queue, allows_another_parent_ ? bounds::max_stuck_parents_per_cpu
                                                               : bounds::max_parents_per_cpu);
    if (has_parents || KernelLocations::awaits_compile(task, worker)) {
      if (held_back != nullptr) {
        *held_back = has_parents ? HeldBack::by_parents : HeldBack::by_compile;
      }
      return false;
    }
    if (!worker.fits_beside_actors(queue) || !worker.has_some_of(queue.resources)) {
      return false;
    }
    best = best == nullptr || merit(worker) < merit(*best) ? &worker : best;
    return worker.rank->room != Rank::Room::open || worker.has_all_of(queue.resources);
  };
  for (const ReadyQueue::Route& route : queue.routes) {
    const WorkerGroup& group = *route.group;
    const auto is_on_offer = [&](const std::string& kind, std::uint64_t /*amount*/) {
      const std::set<Rank>& ranks = group.ranks_by_resource.at(kind);
      return (group.awaited_in_pass != pass_ || !group.awaited.contains(kind)) && !ranks.empty() &&
             ranks.begin()->room != Rank::Room::spent;
    };
    if (group.blocked_in_pass != pass_ && all_amounts(queue.resources, is_on_offer)) {
      any_of_best(group, queue, consider);
    }
  }
  return best;
}

Placement::Decision Placement::choose(ReadyQueue& queue) {
  if (queue.cpus == 0) {
    return choose_for_light_actor(queue);
  }
  const Task& task = queue.ready.front();
  HeldBack held_back = HeldBack::no;
  Worker* best = best_worker(task, &held_back);
  allows_another_parent_ = allows_another_parent_ && best == nullptr;
  const auto wait = [&](bool for_cpus) {
    // It can't use the room where it is held back, so it keeps nothing from others.
    held_back != HeldBack::no ? static_cast<void>(queue.blocked_in_pass = pass_)
                              : block(queue, for_cpus);
    return Decision();
  };
  if (best == nullptr) {
    return wait(false);
  }
  best = &worker_with_variant(task, *best);
  if (largest_payload(task) > best->capacity.max_payload_bytes) {
    return {Decision::Kind::too_large, best};
  }
  const Duration estimate = task.estimate();
  const bool is_short_enough =
      estimate < horizon / 2 && !queue.has_parents && !task.request.options.fresh_process &&
      best->expected + estimate * queue.cpus <= horizon * best->capacity.cpus;
  if ((best->rank->room != Rank::Room::open && !is_short_enough) || !best->admits(task)) {
    return wait(true);
  }
  if (!task.may_go_ahead() && !best->has_room_to_start(queue)) {
    return wait(best->cpus + queue.cpus > best->capacity.cpus);
  }
  // An actor never gives its place back, so it must not pass a task that waits for its inputs.
  if (task.role() == Role::constructor && !best->staging.empty() &&
      *best->staging.begin() < task.request.id) {
    block(queue, false);
    return {};
  }
  return {Decision::Kind::place, best};
}

/// Such an actor may fit where no task does, and changes no worker's rank. So this looks at every
/// worker, and spreads them out.
Placement::Decision Placement::choose_for_light_actor(ReadyQueue& queue) {
  const Task& task = queue.ready.front();
  const auto merit = [&](const Worker& worker) {
    return std::tuple(worker.cpus_for(queue) > 0 && worker.excess() >= 0,
                      !worker.has_all_of(queue.resources),
                      worker.light_actors * whole_unit / worker.capacity.cpus, worker.id);
  };
  Worker* best = nullptr;
  bool lacks_only_cpus = false;
  for (const ReadyQueue::Route& route : queue.routes) {
    for (const Rank& rank : route.group->ranks) {
      Worker& worker = *rank.worker;
      const bool may_take_cpu =
          worker.cpus_for(queue) == 0 || route.group->blocked_in_pass != pass_;
      if (may_take_cpu && worker.fits_beside_actors(queue) && worker.has_room_to_start(queue) &&
          worker.admits(task)) {
        best = best == nullptr || merit(worker) < merit(*best) ? &worker : best;
      }
      lacks_only_cpus = lacks_only_cpus || room_but_for_cpus(worker, queue) > 0;
    }
  }
  if (best == nullptr) {
    block(queue, lacks_only_cpus);
    return {};
  }
  const bool is_too_large = largest_payload(task) > best->capacity.max_payload_bytes;
  return {is_too_large ? Decision::Kind::too_large : Decision::Kind::place, best};
}

std::vector<Worker*> Placement::choose_for_gang(ReadyQueue& queue) {
  const bool is_outranked = std::ranges::any_of(queue.routes, [&](const ReadyQueue::Route& route) {
    const WorkerGroup& group = *route.group;
    return group.blocked_in_pass == pass_ ||
           (group.awaited_in_pass == pass_ &&
            !all_amounts(queue.resources, [&](const std::string& kind, std::uint64_t /*amount*/) {
              return !group.awaited.contains(kind);
            }));
  });
  // Failing places that are free now, it waits at the workers for its share of them.
  for (const RoomAt room_at : {room_now, room_beside_ours}) {
    if (std::vector<Worker*> places =
            is_outranked ? std::vector<Worker*>() : pack_ranks(queue, room_at);
        !places.empty()) {
      return places;
    }
  }
  queue.blocked_in_pass = pass_;
  if (!is_crowded_out(queue)) {
    block(queue, total_room(queue, room_but_for_cpus, queue.ranks) >= queue.ranks);
  }
  return {};
}

/// Weighs moving the inputs to the best worker against waiting for one that holds the largest.
Worker* Placement::choose_near_inputs(const Task& task, Worker& best) {
  ReadyQueue& queue = *task.queue;
  const auto time_to_start = [&](const Worker& worker) {
    return time_to_move_inputs(task, worker) +
           (worker.has_free_cpus(queue) ? Duration() : worker.backlog / worker.capacity.cpus);
  };
  const wire::ObjectName largest =
      *std::ranges::max_element(task.stored(), [&](wire::ObjectName a, wire::ObjectName b) {
        return objects_.bytes_to_move(a, best.id) < objects_.bytes_to_move(b, best.id);
      });
  if (queue.cpus == 0) {
    return &best;
  }
  Worker* nearest = &best;
  for (const WorkerId id : objects_.some_holders(largest)) {
    Worker& holder = workers_.at(id);
    // A task that was recalled has waited longer than the estimates said.
    const bool may_wait = !task.extras->was_recalled || holder.excess() + queue.cpus <= 0;
    if (may_wait && (task.may_go_ahead() || holder.has_room_to_start(queue)) &&
        can_take(task, holder) && time_to_start(holder) < time_to_start(*nearest)) {
      nearest = &holder;
    }
  }
  // Only so many tasks wait for inputs at one worker. Those of other queues, which may have what
  // they need, go on meanwhile.
  if (!nearest->staging.empty() &&
      nearest->cpus + nearest->staging_cpus >=
          std::int64_t{nearest->capacity.cpus} * (nearest != &best ? 2 : 1)) {
    block(queue, false);
    return nullptr;
  }
  return nearest;
}

void Placement::block(ReadyQueue& queue, bool for_cpus) {
  queue.blocked_in_pass = pass_;
  for (const ReadyQueue::Route& route : queue.routes) {
    WorkerGroup& group = *route.group;
    if (for_cpus) {
      group.blocked_in_pass = pass_;
    } else if (has_room_beside_actors(group, queue)) {
      if (std::exchange(group.awaited_in_pass, pass_) != pass_) {
        group.awaited.clear();
      }
      add(group.awaited, queue.resources);
    }
  }
}

/// For a worker that was not found by its rank.
bool Placement::can_take(const Task& task, const Worker& worker) const {
  const ReadyQueue& queue = *task.queue;
  return queue.route_to(worker) != nullptr && worker.group->blocked_in_pass != pass_ &&
         worker.fits_beside_actors(queue) && worker.has_all_of(queue.resources) &&
         worker.admits(task) && !worker.has_too_many_parents(queue) &&
         !KernelLocations::awaits_compile(task, worker);
}

/// One that has the task's variant and can start it at once, or else `best`. Waiting for a busy one
/// would keep the other hosts of a large cluster from ever compiling their own.
Worker& Placement::worker_with_variant(const Task& task, Worker& best) {
  if (best.lacks_variant(*task.queue)) {
    for (const WorkerId id : kernels_.some_holders(task.queue->variant)) {
      if (Worker& holder = workers_.at(id);
          holder.has_free_cpus(*task.queue) && can_take(task, holder)) {
        return holder;
      }
    }
  }
  return best;
}

bool Placement::has_room_beside_actors(const WorkerGroup& group, const ReadyQueue& queue) {
  return any_of_best(group, queue,
                     [&](const Worker& worker) { return worker.fits_beside_actors(queue); });
}

bool Placement::is_crowded_out(const ReadyQueue& queue) {
  if (queue.ranks > 0 || queue.cpus == 0) {
    const std::uint64_t needed = std::max(queue.ranks, 1U);
    return total_room(queue, room_in_time, needed) < needed;
  }
  return std::ranges::none_of(queue.routes, [&](const ReadyQueue::Route& route) {
    return has_room_beside_actors(*route.group, queue);
  });
}

Duration Placement::time_to_move_inputs(const Task& task, const Worker& worker) const {
  std::uint64_t bytes = 0;
  for (const wire::ObjectName name : task.stored()) {
    bytes += objects_.bytes_to_move(name, worker.id);
  }
  return time_per_byte * bytes;
}

void Placement::search_further(ReadyQueue& queue) {
  const std::set<WorkerId>& ids = workers_.ids();
  if (ids.size() <= most_looks) {
    return;
  }
  std::vector<WorkerId> found;
  auto next = ids.upper_bound(queue.searched_to);
  for (std::size_t looks = 0; looks < most_looks; ++looks, ++next) {
    next = next != ids.end() ? next : ids.begin();
    queue.searched_to = *next;
    const Worker& worker = workers_.at(*next);
    if (queue.route_to(worker) != nullptr && worker.fits_beside_actors(queue) &&
        !worker.has_too_many_parents(queue) &&
        !KernelLocations::awaits_compile(queue.ready.front(), worker)) {
      found.push_back(*next);
    }
  }
  if (!found.empty()) {
    queue.hints = std::move(found);
  }
}

Duration Placement::longest_search() const {
  return bounds::tick * static_cast<Duration::rep>(workers_.ids().size() / most_looks);
}

}  // namespace callsign::driver::schedule
