// The Scheduler's events. scheduler_placing.cpp decides what goes where.
#include "scheduler/scheduler.hpp"

#include "text/wording.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace callsign::driver {
namespace {

/// The one place that says which errors another attempt might avoid.
bool worth_retrying(ErrorKind kind, const TaskOptions& options) {
  return kind == ErrorKind::task_crashed || kind == ErrorKind::worker_lost ||
         (kind == ErrorKind::task_failed && options.retry_exceptions);
}

std::pair<Time, wire::TaskId> deadline_of(const TaskRequest& request) {
  return {request.submitted_at + to_duration(request.options.timeout.value_or(Seconds())),
          request.id};
}

}  // namespace

Duration to_duration(Seconds seconds) {
  constexpr Seconds longest = std::chrono::years(50);
  return seconds > Seconds(0) ? std::chrono::ceil<Duration>(std::min(seconds, longest))
                              : Duration(0);
}

TaskOptions TaskOptions::from(const CallOptions& given, const FunctionDefaults& authors) {
  const TaskOptions usual;
  return {given.cpus.value_or(authors.cpus.value_or(usual.cpus)),
          given.retries.value_or(authors.retries.value_or(usual.retries)),
          given.retry_exceptions.value_or(usual.retry_exceptions),
          given.timeout ? given.timeout : authors.timeout,
          given.run_timeout,
          given.memory_bytes.value_or(usual.memory_bytes)};
}

Scheduler::Scheduler(const DriverOptions& options, Effects& effects)
    : wait_for_worker_(to_duration(options.wait_for_worker)),
      effects_(effects),
      roster_(options.allow_mixed_builds) {}

void Scheduler::worker_joined(WorkerId id, const wire::Welcome& welcome) {
  if (welcome.capacity.cpus == 0 || welcome.capacity.max_calls == 0) {
    throw BadMessage("a worker offers no capacity");
  }
  const std::string name = fmt::format("{} on {}", welcome.worker, welcome.host);
  const PoolId pool_id = roster_.add(name, welcome.catalog, welcome.capacity.cpus);
  Worker& worker =
      workers_.emplace(id, Worker{id, name, welcome.capacity, welcome.load.others_cpus})
          .first->second;
  join_pool(worker, pool_id);
  for (const std::string& disagreement : roster_.disagreements(pool_id)) {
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
  // Newest first, since each goes to the front of its lane.
  while (!worker.tasks.empty()) {
    const auto task = std::prev(worker.tasks.end());
    if (drained) {
      requeue(task);
    } else {
      retry_or_fail(task, ErrorKind::worker_lost,
                    fmt::format("{} lost its worker, {}: {}", task->lane->function->signature.name,
                                worker.name, reason));
    }
  }
  workers_.erase(id);
}

void Scheduler::leave_pool(Worker& worker) {
  Pool* pool = std::exchange(worker.pool, nullptr);
  if (pool == nullptr) {
    return;
  }
  pool->ranks.erase(worker.rank);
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

void Scheduler::route(Lane& lane) {
  if (!lane.routes.empty()) {
    lane.unserved_since = now_;
    lane.explained = false;
  }
  lane.routes.clear();
  for (const Roster::Route& found : roster_.routes(*lane.function, lane.cpus)) {
    lane.routes.push_back({&pools_.at(found.pool), found.function});
  }
}

void Scheduler::receive(WorkerId id, wire::Message&& message) {
  Worker& worker = workers_.at(id);
  if (auto* result = std::get_if<wire::Result>(&message)) {
    if (const auto task = find(worker, result->attempt)) {
      on_result(*task, std::move(*result));
    }
  } else if (const auto* failure = std::get_if<wire::Failure>(&message)) {
    if (const auto task = find(worker, failure->attempt)) {
      on_failure(*task, *failure);
    }
  } else if (const auto* returned = std::get_if<wire::Returned>(&message)) {
    if (const auto task = find(worker, returned->attempt)) {
      on_returned(*task, returned->started);
    }
  } else if (const auto* kept = std::get_if<wire::Kept>(&message)) {
    if (const auto task = find(worker, kept->attempt)) {
      set_phase(**task, Task::Phase::running);
      rerank(worker);
    }
  } else if (auto* checkpoint = std::get_if<wire::Checkpoint>(&message)) {
    if (const auto task = find(worker, checkpoint->attempt)) {
      on_checkpoint(*task, std::move(*checkpoint));
    }
  } else if (const auto* load = std::get_if<wire::Load>(&message)) {
    worker.others_cpus = load->others_cpus;
    rerank(worker);
  } else if (std::holds_alternative<wire::Draining>(message)) {
    leave_pool(worker);
  } else if (const auto* reloaded = std::get_if<wire::Reloaded>(&message)) {
    if (reloaded->problem.empty() && worker.pool != nullptr) {
      on_reloaded(worker, reloaded->catalog);
    }
  } else {
    throw BadMessage("a driver doesn't take this kind of message now");
  }
}

/// An answer about any other attempt is late or repeated, and is ignored.
std::optional<Scheduler::Tasks::iterator> Scheduler::find(const Worker& worker,
                                                          const wire::Attempt& attempt) {
  const auto entry = tasks_.find(attempt.task);
  const bool current = entry != tasks_.end() && entry->second->worker == &worker &&
                       entry->second->attempt == attempt.number;
  return current ? std::optional(entry->second) : std::nullopt;
}

void Scheduler::on_result(Tasks::iterator task, wire::Result&& result) {
  task->lane->estimate.observe(result.run.time);
  if (result.value.empty()) {
    fail(task, ErrorKind::limit_exceeded,
         fmt::format("the result of {} is more than the driver's memory can hold",
                     task->lane->function->signature.name));
    return;
  }
  if (settle(*task)) {
    effects_.succeed(task->request.receipt, task->worker->id, std::move(result));
  }
  forget(task);
}

void Scheduler::on_checkpoint(Tasks::iterator task, wire::Checkpoint&& checkpoint) {
  if (checkpoint.value.empty()) {
    give_up(task, ErrorKind::limit_exceeded,
            fmt::format("a checkpoint of {} is more than the driver's memory can hold",
                        task->lane->function->signature.name));
    return;
  }
  task->checkpoint = std::move(checkpoint.value);
  effects_.send(task->worker->id, wire::Held{checkpoint.attempt});
}

void Scheduler::on_failure(Tasks::iterator task, const wire::Failure& failure) {
  if (worth_retrying(failure.kind, task->request.options)) {
    retry_or_fail(task, failure.kind, failure.message);
  } else {
    fail(task, failure.kind, failure.message);
  }
}

void Scheduler::on_returned(Tasks::iterator task, bool started) {
  if (started && task->request.options.retries == 0) {
    fail(task, ErrorKind::worker_lost,
         fmt::format("{} was running when its worker, {}, was told to stop, and with no retries it "
                     "may not run again",
                     task->lane->function->signature.name, task->worker->name));
    return;
  }
  task->attempt += started ? 1 : 0;
  requeue(task);
}

void Scheduler::retry_or_fail(Tasks::iterator task, ErrorKind kind, const std::string& message) {
  ++task->attempt;
  if (++task->failures <= task->request.options.retries) {
    requeue(task);
  } else {
    fail(task, kind,
         task->failures > 1 ? fmt::format("after {} attempts: {}", task->failures, message)
                            : message);
  }
}

void Scheduler::submit(TaskRequest&& request) {
  Lane& lane = lane_for(*request.function, static_cast<std::uint32_t>(request.options.cpus));
  const auto task = lane.queue.insert(lane.queue.end(), Task{std::move(request), &lane});
  task->queued_at = now_;
  tasks_.emplace(task->request.id, task);
  if (task->request.options.timeout) {
    deadlines_.insert(deadline_of(task->request));
  }
  list(lane);
}

Scheduler::Lane& Scheduler::lane_for(const PinnedFunction& function, std::uint32_t cpus) {
  auto found = lanes_.find({&function, cpus});
  if (found == lanes_.end()) {
    found = lanes_.emplace(std::pair(&function, cpus), Lane{&function, cpus}).first;
    route(found->second);
  }
  return found->second;
}

void Scheduler::list(Lane& lane) {
  if (!std::exchange(lane.listed, true)) {
    waiting_lanes_.push_back(&lane);
  }
}

void Scheduler::cancel(wire::TaskId task) {
  if (const auto entry = tasks_.find(task); entry != tasks_.end()) {
    give_up(entry->second, ErrorKind::cancelled,
            entry->second->lane->function->signature.name + " was cancelled");
  }
}

void Scheduler::abandon_all(const std::string& reason) {
  for (auto entry = tasks_.begin(); entry != tasks_.end();) {
    const auto task = (entry++)->second;
    give_up(task, ErrorKind::cancelled,
            fmt::format("{} was cancelled: {}", task->lane->function->signature.name, reason));
  }
}

/// Settles a task now. One that a worker has stays on the books until the worker frees its slot.
void Scheduler::give_up(Tasks::iterator task, ErrorKind kind, const std::string& message) {
  if (task->worker == nullptr) {
    fail(task, kind, message);
  } else if (settle(*task)) {
    effects_.fail(task->request.receipt, kind, message);
    effects_.send(task->worker->id, wire::Cancel{{task->request.id, task->attempt}});
  }
}

void Scheduler::tick() {
  while (!deadlines_.empty() && deadlines_.begin()->first <= now_) {
    const auto task = tasks_.at(deadlines_.begin()->second);
    give_up(task, ErrorKind::task_timeout,
            fmt::format("{} reached its timeout of {} {}", task->lane->function->signature.name,
                        describe_duration(to_duration(*task->request.options.timeout)),
                        task->worker != nullptr ? "at worker " + task->worker->name
                                                : "while it waited for a free worker"));
  }
  for (Lane* lane : waiting_lanes_) {
    if (lane->routes.empty() && !lane->queue.empty()) {
      expire_unserved(*lane);
    }
  }
  dispatch();
  rebalance(true);
}

void Scheduler::expire_unserved(Lane& lane) {
  const Roster::Obstacle obstacle = roster_.obstacle(*lane.function, lane.cpus);
  const std::string& name = lane.function->signature.name;
  const std::string wait = describe_duration(wait_for_worker_);
  if (!std::exchange(lane.explained, true)) {
    effects_.notice(fmt::format("{} waits up to {} for a worker: {}", name, wait, obstacle.reason));
  }
  while (!lane.queue.empty() &&
         now_ - std::max(lane.queue.front().queued_at, lane.unserved_since) >= wait_for_worker_) {
    fail(lane.queue.begin(), obstacle.kind,
         fmt::format("{} waited {} for a worker: {}{}", name, wait, obstacle.reason,
                     obstacle.kind == ErrorKind::unreachable && !last_loss_.empty()
                         ? "\n  " + last_loss_
                         : ""));
  }
}

/// Returns false if it was settled before.
bool Scheduler::settle(Task& task) {
  if (task.request.options.timeout) {
    deadlines_.erase(deadline_of(task.request));
  }
  return !std::exchange(task.settled, true);
}

void Scheduler::fail(Tasks::iterator task, ErrorKind kind, const std::string& message) {
  if (settle(*task)) {
    effects_.fail(task->request.receipt, kind, message);
  }
  forget(task);
}

void Scheduler::requeue(Tasks::iterator task) {
  if (task->settled) {
    forget(task);
    return;
  }
  Lane& lane = *task->lane;
  lane.queue.splice(lane.queue.begin(), task->worker->tasks, task);
  task->queued_at = now_;
  release(*task);
  list(lane);
}

void Scheduler::forget(Tasks::iterator task) {
  Tasks gone;
  gone.splice(gone.end(), task->worker != nullptr ? task->worker->tasks : task->lane->queue, task);
  tasks_.erase(task->request.id);
  if (task->worker != nullptr) {
    release(*task);
  }
}

/// Takes a task, which has left its worker's list, off that worker's account.
void Scheduler::release(Task& task) {
  set_phase(task, Task::Phase::queued);
  Worker& worker = *std::exchange(task.worker, nullptr);
  worker.bytes -= task.sent_bytes;
  worker.cpus -= task.lane->cpus;
  worker.expected -= task.expected;
  rerank(worker);
}

void Scheduler::set_phase(Task& task, Task::Phase phase) {
  Worker& worker = *task.worker;
  recalling_workers_ -= worker.recalled_cpus > 0 ? 1 : 0;
  worker.recalled_cpus -= task.phase == Task::Phase::recalled ? task.lane->cpus : 0;
  worker.recalled_cpus += phase == Task::Phase::recalled ? task.lane->cpus : 0;
  recalling_workers_ += worker.recalled_cpus > 0 ? 1 : 0;
  task.phase = phase;
}

}  // namespace callsign::driver
