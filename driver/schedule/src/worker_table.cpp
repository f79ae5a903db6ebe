#include "worker_table.hpp"

#include <fmt/core.h>

namespace callsign::driver::schedule {
namespace {

/// Work ahead is compared in these steps, so that short tasks go in runs, and in fewer frames.
constexpr std::chrono::microseconds run_length{128};

void move_rank(std::set<Rank>& ranks, std::set<Rank>::iterator& at, Rank::Room room,
               std::int64_t load) {
  at->room = room;
  at->load = load;
  if ((at != ranks.begin() && *at < *std::prev(at)) ||
      (std::next(at) != ranks.end() && *std::next(at) < *at)) {
    at = ranks.insert(ranks.extract(at)).position;
  }
}

}  // namespace

std::pair<Worker&, GroupId> WorkerTable::add(WorkerId id, const wire::Welcome& welcome) {
  const wire::Capacity& capacity = welcome.capacity;
  if (capacity.cpus == 0 || capacity.max_calls == 0) {
    throw BadMessage("a worker offers no capacity");
  }
  const std::string name = fmt::format("{} on {}", welcome.worker, welcome.host);
  const GroupId group = functions_.add(name, welcome.catalog, capacity.cpus, capacity.resources);
  ids_.insert(id);
  total_cpus_ += capacity.cpus;
  last_capacity_ = capacity;
  capacities_seen_.emplace(capacity.cpus, capacity.resources);
  return {workers_
              .emplace(id, Worker{id, name, std::make_shared<const std::string>(welcome.worker),
                                  welcome.host, capacity, welcome.load})
              .first->second,
          group};
}

GroupId WorkerTable::group_after_reload(const Worker& worker, const wire::Payload& catalog) {
  const GroupId id = functions_.add_reloaded(worker.name, catalog, worker.group->id);
  // Queues are routed anew when it leaves its old group, and the directory lists the new one
  // already.
  groups_.try_emplace(id, WorkerGroup{id});
  return id;
}

bool WorkerTable::join(Worker& worker, GroupId id) {
  worker.group = &groups_.try_emplace(id, WorkerGroup{id}).first->second;
  worker.rank = worker.group->ranks.insert({Rank::Room::none, 0, worker.id, &worker}).first;
  rerank(worker);
  return worker.group->ranks.size() == 1;
}

bool WorkerTable::leave(Worker& worker) {
  WorkerGroup* group = std::exchange(worker.group, nullptr);
  if (group == nullptr) {
    return false;
  }
  group->ranks.erase(worker.rank);
  for (const auto& [kind, place] : std::exchange(worker.resource_ranks, {})) {
    group->ranks_by_resource.at(kind).erase(place);
  }
  rerank(worker);
  functions_.remove(group->id, worker.name);
  return group->ranks.empty() && groups_.erase(GroupId{group->id}) > 0;
}

void WorkerTable::erase(WorkerId id) {
  total_cpus_ -= at(id).capacity.cpus;
  workers_.erase(id);
  ids_.erase(id);
}

Worker* WorkerTable::find(WorkerId id) {
  const auto found = workers_.find(id);
  return found != workers_.end() ? &found->second : nullptr;
}

void WorkerTable::book(Task& task, Worker& worker) {
  const ReadyQueue& queue = *task.queue;
  const bool is_actor = task.role() == Role::constructor;
  task.expected = is_actor ? Duration() : task.estimate() * task.cpus();
  worker.backlog += task.expected;
  booked_cpus_ += task.cpus();
  if (!queue.resources.empty()) {
    callsign::add(worker.resources, queue.resources);
    callsign::add(booked_resources_, queue.resources);
  }
  if (is_actor) {
    worker.actors_cpus += task.cpus();
    worker.light_actors += queue.cpus == 0 ? 1 : 0;
    add_cpu_shares(worker, task.cpu_share());
    callsign::add(worker.actors_resources, queue.resources);
    if (task.is_waiting) {
      worker.lent_by_actors[queue.depth] += queue.cpu_thousandths();
    }
  }
  rerank(worker);
}

void WorkerTable::unbook(Task& task, Worker& worker) {
  const ReadyQueue& queue = *task.queue;
  worker.backlog -= task.expected;
  booked_cpus_ -= task.cpus();
  if (!queue.resources.empty()) {
    subtract(worker.resources, queue.resources);
    subtract(booked_resources_, queue.resources);
  }
  if (task.role() == Role::constructor) {
    worker.actors_cpus -= task.cpus();
    worker.light_actors -= queue.cpus == 0 ? 1 : 0;
    add_cpu_shares(worker, -std::int64_t{task.cpu_share()});
    subtract(worker.actors_resources, queue.resources);
    if (task.is_waiting && (worker.lent_by_actors[queue.depth] -= queue.cpu_thousandths()) == 0) {
      worker.lent_by_actors.erase(queue.depth);
    }
  }
  rerank(worker);
}

void WorkerTable::add_cpu_shares(Worker& worker, std::int64_t thousandths) {
  const std::int64_t before = cpus_for_shares(worker.cpu_shares);
  worker.cpu_shares += thousandths;
  const std::int64_t change = cpus_for_shares(worker.cpu_shares) - before;
  worker.cpus += change;
  booked_cpus_ += static_cast<std::uint64_t>(change);
}

bool WorkerTable::has_ever_had_room_for(const ReadyQueue& queue) const {
  return std::ranges::any_of(capacities_seen_, [&](const auto& seen) {
    return seen.first >= queue.cpus && covers(seen.second, queue.resources);
  });
}

void WorkerTable::set_phase(Task& task, Task::Phase phase) {
  Worker& worker = *task.worker;
  recalling_count_ -= worker.recalled_cpus > 0 ? 1 : 0;
  worker.recalled_cpus -= task.phase == Task::Phase::recalled ? task.queue->cpus : 0;
  worker.recalled_cpus += phase == Task::Phase::recalled ? task.queue->cpus : 0;
  recalling_count_ += worker.recalled_cpus > 0 ? 1 : 0;
  task.phase = phase;
}

void WorkerTable::rerank(Worker& worker) {
  const bool is_free = worker.group != nullptr && worker.excess() < 0;
  free_count_ =
      free_count_ + (is_free ? 1 : 0) - (std::exchange(worker.counted_free, is_free) ? 1 : 0);
  const std::int64_t waiting_cpus = std::max<std::int64_t>(std::min(worker.excess(), worker.cpus),
                                                           worker.is_short_of_resources() ? 1 : 0);
  const bool is_overloaded = worker.group != nullptr && waiting_cpus > worker.recalled_cpus;
  if (is_overloaded && !worker.counted_overloaded) {
    overloaded_.insert(worker.id);
  } else if (!is_overloaded && worker.counted_overloaded) {
    overloaded_.erase(worker.id);
  }
  worker.counted_overloaded = is_overloaded;
  if (worker.group == nullptr) {
    return;
  }
  // Where other drivers compete, one more task waits there. A worker can give its fair share only
  // to a driver that has something queued when a CPU comes free.
  const bool open = worker.cpus < worker.capacity.cpus + (worker.load.others_cpus > 0 ? 1 : 0);
  const bool usable =
      std::max(worker.actors_cpus + cpus_for_shares(worker.cpu_shares),
               worker.load.actors_cpus + cpus_for_shares(worker.load.actors_cpu_share)) <
          worker.capacity.cpus &&
      worker.capacity.admits(worker.calls(), worker.bytes, 0);
  move_rank(worker.group->ranks, worker.rank,
            !usable ? Rank::Room::none : (open ? Rank::Room::open : Rank::Room::ahead_only),
            open ? worker.excess() + worker.staging_cpus
                 : worker.expected / (run_length * worker.capacity.cpus));
  rank_by_resources(worker);
}

void WorkerTable::rank_by_resources(Worker& worker) {
  for (auto& [kind, ranks] : worker.group->ranks_by_resource) {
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

void WorkerTable::rank_by_resource(WorkerGroup& group, const std::string& kind) {
  if (group.ranks_by_resource.try_emplace(kind).second) {
    for (const Rank& rank : group.ranks) {
      rank_by_resources(*rank.worker);
    }
  }
}

Worker& WorkerTable::next_overloaded(bool is_thorough) {
  WorkerId& last = last_overloaded_[is_thorough ? 1 : 0];
  const auto next = overloaded_.upper_bound(last);
  last = next != overloaded_.end() ? *next : *overloaded_.begin();
  return workers_.at(last);
}

std::uint64_t WorkerTable::workers_needed(std::uint64_t more_cpus, Resources more_resources) const {
  const auto workers_for = [](std::uint64_t amount, std::uint64_t each) {
    return each > 0 ? (amount + each - 1) / each : 0;
  };
  std::uint64_t workers = workers_for(booked_cpus_ + more_cpus, last_capacity_.cpus);
  callsign::add(more_resources, booked_resources_);
  for (const auto& [kind, amount] : more_resources) {
    workers = std::max(workers, workers_for(amount, amount_of(last_capacity_.resources, kind)));
  }
  return workers;
}

}  // namespace callsign::driver::schedule
