// The Scheduler's workers and lanes. The other scheduler_*.cpp files have its tasks, their inputs,
// actors, the variants of kernels, the workers' ranks, what goes where, and why a task waits.
#include "scheduler/scheduler.hpp"

#include "text/wording.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace callsign::driver {
namespace {

/// Each variant, and each amount of memory that was ever asked for, would otherwise leave a lane.
constexpr std::size_t lanes_kept = 1024;

}  // namespace

Scheduler::Scheduler(const DriverOptions& options, std::uint64_t identity, Effects& effects,
                     Tracer* tracer)
    : wait_for_worker_(to_duration(worker_wait_of(options))),
      identity_(identity),
      effects_(effects),
      tracer_(tracer),
      roster_(options.allow_mixed_builds),
      objects_(effects) {}

void Scheduler::worker_joined(WorkerId id, const wire::Welcome& welcome) {
  const wire::Capacity& capacity = welcome.capacity;
  if (capacity.cpus == 0 || capacity.max_calls == 0) {
    throw BadMessage("a worker offers no capacity");
  }
  const std::string name = fmt::format("{} on {}", welcome.worker, welcome.host);
  const PoolId pool = roster_.add(name, welcome.catalog, capacity.cpus, capacity.resources);
  Worker& worker =
      workers_.emplace(id, Worker{id, name, welcome.host, capacity, welcome.load}).first->second;
  worker_ids_.insert(id);
  join_pool(worker, pool);
  last_capacity_ = capacity;
  for (const wire::VariantName variant : welcome.variants) {
    note_variant(worker, variant);
  }
  for (const std::string& disagreement : roster_.disagreements(pool)) {
    effects_.notice(fmt::format("leaving out worker {} for {}", name, disagreement));
  }
}

void Scheduler::join_pool(Worker& worker, PoolId id) {
  worker.pool = &pools_.try_emplace(id, Pool{id}).first->second;
  worker.rank = worker.pool->ranks.insert({Rank::Room::none, 0, worker.id, &worker}).first;
  rerank(worker);
  if (worker.pool->ranks.size() == 1) {
    for (auto& [key, lane] : lanes_) {
      route(lane);
    }
  }
}

void Scheduler::worker_lost(WorkerId id, const std::string& reason, bool drained) {
  Worker& worker = workers_.at(id);
  last_loss_ = drained ? fmt::format("worker {} has stopped: {}", worker.name, reason)
                       : fmt::format("lost worker {} with {}: {}", worker.name,
                                     counted(worker.tasks.size(), "task"), reason);
  effects_.notice(last_loss_);
  leave_pool(worker);
  objects_.worker_lost(id, fmt::format("with worker {} ({})", worker.name, reason));
  // Newest first, since each goes to the front of its lane.
  while (!worker.tasks.empty()) {
    const auto task = std::prev(worker.tasks.end());
    if (drained) {
      requeue(task);
    } else if (task->went_ahead && task->may_go_ahead()) {
      task->was_stranded = true;
      ++task->attempt;
      requeue(task);
    } else {
      retry_or_fail(task, ErrorKind::worker_lost,
                    fmt::format("{} lost its worker, {}: {}", task->name(), worker.name, reason));
    }
  }
  for (const wire::VariantName variant : worker.variants.names()) {
    forget_variant(worker, variant);
  }
  workers_.erase(id);
  worker_ids_.erase(id);
}

void Scheduler::leave_pool(Worker& worker) {
  while (!worker.staging.empty()) {
    move_to(tasks_.at(*worker.staging.rbegin()), Task::Phase::queued);
  }
  Pool* pool = worker.pool;
  if (pool == nullptr) {
    return;
  }
  unrank(worker);
  rerank(worker);
  roster_.remove(pool->id, worker.name);
  if (pool->ranks.empty()) {
    pools_.erase(PoolId{pool->id});
    for (auto& [key, lane] : lanes_) {
      route(lane);
    }
  }
}

void Scheduler::on_reloaded(Worker& worker, const wire::Payload& catalog) {
  const PoolId pool = roster_.add_reloaded(worker.name, catalog, worker.pool->id);
  // Leaving routes every lane anew, and the roster already lists the new pool.
  pools_.try_emplace(pool, Pool{pool});
  leave_pool(worker);
  join_pool(worker, pool);
}

void Scheduler::on_draining(Worker& worker) {
  leave_pool(worker);
  objects_.worker_draining(worker.id, worker.name);
}

/// A task that actors have left no room for comes back, to go elsewhere or to wait with a notice.
void Scheduler::on_load(Worker& worker, wire::Load&& load) {
  const wire::Load before = std::exchange(worker.load, std::move(load));
  if (worker.load.actors_cpus != before.actors_cpus ||
      worker.load.actors_resources != before.actors_resources) {
    for (Task& task : worker.tasks) {
      if (task.phase == Task::Phase::sent && !task.settled &&
          !worker.fits_beside_reported_actors(*task.lane)) {
        recall(task);
      }
    }
  }
  rerank(worker);
}

void Scheduler::receive(WorkerId id, wire::Message&& message) {
  Worker& worker = workers_.at(id);
  const auto handle = [&]<class Kind>(Kind& fields) {
    if constexpr (requires(Tasks::iterator task) { on_answer(task, std::move(fields)); }) {
      if (const auto task = find(worker, fields.attempt)) {
        on_answer(*task, std::move(fields));
      }
    } else if constexpr (std::is_same_v<Kind, wire::Load>) {
      on_load(worker, std::move(fields));
    } else if constexpr (std::is_same_v<Kind, wire::Holding>) {
      objects_.receive(id, fields, now_);
    } else if constexpr (std::is_same_v<Kind, wire::Object>) {
      objects_.receive(id, std::move(fields));
    } else if constexpr (std::is_same_v<Kind, wire::Draining>) {
      on_draining(worker);
    } else if constexpr (std::is_same_v<Kind, wire::Reloaded>) {
      if (fields.problem.empty() && worker.pool != nullptr) {
        on_reloaded(worker, fields.catalog);
      }
    } else {
      throw BadMessage("a driver doesn't take this kind of message now");
    }
  };
  std::visit(handle, message);
}

Scheduler::Lane& Scheduler::lane_for(const TaskRequest& request, wire::VariantName variant) {
  const auto cpus = static_cast<std::uint32_t>(request.options.cpus);
  const Resources& resources = request.options.resources;
  auto found = lanes_.find(std::tie(request.function, cpus, resources, variant));
  // Each event looks at the lanes that wait. So variants past these share one.
  constexpr std::size_t most_waiting_lanes = 32;
  if (found == lanes_.end() &&
      (waiting_lanes_.size() >= most_waiting_lanes || lanes_.size() > 2 * lanes_kept)) {
    variant = wire::VariantName::none;
    found = lanes_.find(std::tie(request.function, cpus, resources, variant));
  }
  if (found == lanes_.end()) {
    found = lanes_
                .emplace(LaneKey(request.function, cpus, resources, variant),
                         Lane{request.function, cpus, resources, variant})
                .first;
    route(found->second);
  }
  return found->second;
}

void Scheduler::route(Lane& lane) {
  if (!lane.routes.empty()) {
    lane.unserved_since = now_;
    lane.explained = false;
  }
  lane.routes.clear();
  for (const Roster::Route& found : roster_.routes(*lane.function, lane.cpus, lane.resources)) {
    Pool& pool = pools_.at(found.pool);
    lane.routes.push_back({&pool, found.function, found.build});
    for (const auto& [kind, amount] : lane.resources) {
      rank_by_resource(pool, kind);
    }
  }
}

const Scheduler::Lane::Route* Scheduler::Lane::route_to(const Worker& worker) const {
  const auto found = std::find_if(routes.begin(), routes.end(),
                                  [&](const Route& route) { return route.pool == worker.pool; });
  return found != routes.end() ? &*found : nullptr;
}

void Scheduler::tick() {
  while (!deadlines_.empty() && deadlines_.begin()->first <= now_) {
    const auto task = tasks_.at(deadlines_.begin()->second);
    const char* waiting = task->phase == Task::Phase::queued ? "while it waited for a free worker"
                          : task->role() == Role::method
                              ? "while it waited for its actor or its inputs"
                              : "while it waited for its inputs";
    give_up(task, ErrorKind::task_timeout,
            fmt::format("{} reached its timeout of {} {}", task->name(),
                        describe_duration(to_duration(*task->request.options.timeout)),
                        task->worker != nullptr ? "at worker " + task->worker->name : waiting));
  }
  for (const auto& [first, lane] : waiting_lanes_) {
    if (!lane->queue.empty()) {
      search_further(*lane);
      lane->routes.empty() ? expire_unserved(*lane) : explain_if_actors_block(*lane);
    }
  }
  dispatch(SIZE_MAX);
  rebalance(true);
  if (lanes_.size() > lanes_kept) {
    std::erase_if(
        lanes_, [](const auto& entry) { return entry.second.tasks == 0 && !entry.second.listed; });
  }
}

std::uint64_t Scheduler::wanted_workers() const {
  std::uint64_t cpus = booked_cpus_;
  Resources resources = booked_resources_;
  for (const auto& [first, lane] : waiting_lanes_) {
    cpus += lane->queue.size() * lane->cpus;
    for (const auto& [kind, amount] : lane->resources) {
      resources[kind] += lane->queue.size() * amount;
    }
  }
  const auto workers_for = [](std::uint64_t amount, std::uint64_t each) {
    return each > 0 ? (amount + each - 1) / each : 0;
  };
  // A parked task may wait for a lost input, which it takes a worker to make again.
  std::uint64_t workers =
      std::max<std::uint64_t>(workers_for(cpus, last_capacity_.cpus), tasks_.empty() ? 0 : 1);
  for (const auto& [kind, amount] : resources) {
    workers = std::max(workers, workers_for(amount, amount_of(last_capacity_.resources, kind)));
  }
  return workers;
}

Scheduler::Room Scheduler::room_for(const PinnedFunction& function,
                                    const TaskOptions& options) const {
  const auto cpus = static_cast<std::uint32_t>(options.cpus);
  Room room;
  for (const Roster::Route& route : roster_.routes(function, cpus, options.resources)) {
    const std::set<Rank>& ranks = pools_.at(route.pool).ranks;
    const wire::Capacity& capacity = ranks.begin()->worker->capacity;
    std::uint64_t each = capacity.cpus / std::max(cpus, 1U);
    for (const auto& [kind, amount] : options.resources) {
      each = std::min(each, amount_of(capacity.resources, kind) / amount);
    }
    room.workers += ranks.size();
    room.slots += ranks.size() * each;
  }
  return room;
}

}  // namespace callsign::driver
