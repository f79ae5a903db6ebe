#include "wait_reasons.hpp"

#include "endings.hpp"
#include "gang_places.hpp"
#include "text/wording.hpp"

#include <fmt/core.h>

namespace callsign::driver::schedule {

void WaitReasons::check(ReadyQueue& queue) {
  if (const std::optional<FunctionDirectory::Obstacle> obstacle = obstacle_to(queue)) {
    return expire_unserved(queue, *obstacle);
  }
  queue.unserved_since = tables_.now;
  // Such a wait ends only when the program releases an actor, so it would look like a hang.
  if (!queue.explained &&
      tables_.now - queue.ready.front().since >=
          std::chrono::seconds(1) + tables_.placement.longest_search() &&
      tables_.placement.is_crowded_out(queue)) {
    queue.explained = true;
    tables_.effects.notice(fmt::format(
        "{} waits for an actor to be released{}: it needs {}, and those hold too much of every "
        "worker",
        queue.function->signature.name,
        tables_.tasks.waiting().empty() ? " or a stream to be read"
                                        : ", a stream to be read or a waiting task to end",
        queue.needs()));
  }
}

std::optional<FunctionDirectory::Obstacle> WaitReasons::obstacle_to(const ReadyQueue& queue) const {
  if (queue.routes.empty()) {
    return tables_.workers.functions().obstacle(*queue.function, queue.cpus, queue.resources);
  }
  const std::uint64_t room = total_room(queue, room_when_empty, queue.ranks);
  if (room >= queue.ranks) {
    return std::nullopt;
  }
  return {{ErrorKind::limit_exceeded,
           fmt::format("it needs {}, and all the workers together have room for {}", queue.needs(),
                       room)}};
}

/// Whether an elastic pool will bring it, with workers like those that it has.
bool WaitReasons::will_have_room(const ReadyQueue& queue) const {
  if (queue.routes.empty()) {
    return most_expected_workers_ > 0 && tables_.workers.functions().empty();
  }
  const Worker& typical = *queue.routes[0].group->ranks.begin()->worker;
  return most_expected_workers_ * room_when_empty(typical, queue) >= queue.ranks;
}

void WaitReasons::expire_unserved(ReadyQueue& queue, const FunctionDirectory::Obstacle& obstacle) {
  if (will_have_room(queue)) {
    queue.unserved_since = tables_.now;
    return;
  }
  // Its parent holds a process while it waits. But a worker that had room may be coming back.
  const bool has_never_fitted =
      queue.routes.empty() ? !tables_.workers.has_ever_had_room_for(queue) : last_loss_.empty();
  while (queue.depth > 0 && has_never_fitted && !queue.ready.empty()) {
    fail(tables_, queue.ready.begin(), obstacle.kind,
         fmt::format("{} can never start: {}", queue.function->signature.name, obstacle.reason));
  }
  if (queue.ready.empty()) {
    return;
  }
  const std::string& name = queue.function->signature.name;
  const std::string wait = describe_duration(wait_for_worker_);
  if (!std::exchange(queue.explained, true)) {
    tables_.effects.notice(
        fmt::format("{} waits up to {} for a worker: {}", name, wait, obstacle.reason));
  }
  while (!queue.ready.empty() &&
         tables_.now - std::max(queue.ready.front().since, queue.unserved_since) >=
             wait_for_worker_) {
    fail(tables_, queue.ready.begin(), obstacle.kind,
         fmt::format("{} waited {} for a worker: {}{}", name, wait, obstacle.reason,
                     obstacle.kind == ErrorKind::unreachable && !last_loss_.empty()
                         ? "\n  " + last_loss_
                         : ""));
  }
}

std::string WaitReasons::awaited_by(const ReadyQueue& queue) {
  if (const std::optional<FunctionDirectory::Obstacle> obstacle = obstacle_to(queue)) {
    return "a worker: " + obstacle->reason;
  }
  if (tables_.placement.is_crowded_out(queue)) {
    return queue.needs() + held_by_actors;
  }
  Placement::HeldBack held_back = Placement::HeldBack::no;
  tables_.placement.best_worker(queue.ready.front(), &held_back);
  if (held_back == Placement::HeldBack::by_parents) {
    return "tasks like it to finish waiting for their children";
  }
  return held_back == Placement::HeldBack::by_compile
             ? "its kernel, which another task is compiling"
             : queue.needs() + held_by_tasks;
}

std::string WaitReasons::awaited_by(const Task& parked) {
  if (const CachedCall* cached = parked.cached();
      cached != nullptr && cached->phase != CachedCall::Phase::running) {
    return cached->phase == CachedCall::Phase::following ? "an identical call"
                                                         : "its inputs or the cache";
  }
  if (parked.has_delegated()) {
    return parked.kin->gang ? "a place for each of its ranks"
                            : "the task whose future it has returned";
  }
  const TaskExtras* extras = parked.extras.get();
  if (extras != nullptr && extras->unresolved > 0) {
    return "the tasks that make its inputs";
  }
  if (parked.request.pool != wire::TaskId{} && parked.request.actor == wire::TaskId{}) {
    return "a free replica";
  }
  if (parked.role() == Role::method) {
    const ActorTable::Entry* actor = tables_.actors.find(parked.request.actor);
    return actor != nullptr && actor->alive ? "its actor's earlier calls, or its inputs"
                                            : "its actor to be built";
  }
  return extras != nullptr && extras->staging_at != nullptr
             ? "its inputs to reach worker " + extras->staging_at->name
             : "a lost input to be made again";
}

Waits WaitReasons::waits() {
  constexpr std::size_t most_queues = 256;
  constexpr std::size_t most_parked = 2048;
  Waits waits;
  tables_.placement.begin_pass();
  std::size_t looks = 0;
  for (const auto& [first, queue] : tables_.queues.waiting()) {
    if (queue->ready.empty()) {
      continue;
    }
    const Duration waited = tables_.now - queue->ready.front().since;
    if (++looks > most_queues) {
      waits.add_unexplained(queue->ready_calls(), waited);
    } else {
      waits.add(queue->function->signature.name, awaited_by(*queue), queue->ready_calls(), waited);
    }
  }
  looks = 0;
  for (const Task& task : tables_.tasks.parked()) {
    if (looks == most_parked) {
      waits.add_unexplained(tables_.tasks.parked().size() - looks, tables_.now - task.since);
      break;
    }
    if (!task.is_dormant() &&
        (!task.kin || !task.kin->gang || task.kin->gang->phase < Gang::Phase::running)) {
      waits.add(task.name(), awaited_by(task), 1, tables_.now - task.since);
    }
    ++looks;
  }
  return waits;
}

}  // namespace callsign::driver::schedule
