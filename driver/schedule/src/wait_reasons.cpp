#include "wait_reasons.hpp"

#include "endings.hpp"
#include "text/wording.hpp"

#include <fmt/core.h>

namespace callsign::driver::schedule {

void WaitReasons::check(ReadyQueue& queue) {
  if (queue.routes.empty()) {
    return expire_unserved(queue);
  }
  // Such a wait ends only when the program releases an actor, so it would look like a hang.
  if (!queue.explained &&
      tables_.now - queue.ready.front().since >=
          std::chrono::seconds(1) + tables_.placement.longest_search() &&
      tables_.placement.is_crowded_out(queue)) {
    queue.explained = true;
    tables_.effects.notice(
        fmt::format("{} waits for an actor to be released or a stream to be read: it "
                    "needs {}, and those hold too much of every worker",
                    queue.function->signature.name, describe(queue.cpus, queue.resources)));
  }
}

void WaitReasons::expire_unserved(ReadyQueue& queue) {
  const FunctionDirectory& functions = tables_.workers.functions();
  if (expects_workers_ && functions.empty()) {
    queue.unserved_since = tables_.now;
    return;
  }
  const FunctionDirectory::Obstacle obstacle =
      functions.obstacle(*queue.function, queue.cpus, queue.resources);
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
  if (queue.routes.empty()) {
    return "a worker: " + tables_.workers.functions()
                              .obstacle(*queue.function, queue.cpus, queue.resources)
                              .reason;
  }
  const std::string needs = describe(queue.cpus, queue.resources);
  if (tables_.placement.is_crowded_out(queue)) {
    return needs + held_by_actors;
  }
  bool awaits_compile = false;
  tables_.placement.best_worker(queue.ready.front(), &awaits_compile);
  return awaits_compile ? "its kernel, which another task is compiling" : needs + held_by_tasks;
}

std::string WaitReasons::awaited_by(const Task& parked) {
  const TaskExtras* extras = parked.extras.get();
  if (extras != nullptr && extras->unresolved > 0) {
    return "the tasks that make its inputs";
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
      waits.add_unexplained(queue->ready.size(), waited);
    } else {
      waits.add(queue->function->signature.name, awaited_by(*queue), queue->ready.size(), waited);
    }
  }
  looks = 0;
  for (const Task& task : tables_.tasks.parked()) {
    if (looks == most_parked) {
      waits.add_unexplained(tables_.tasks.parked().size() - looks, tables_.now - task.since);
      break;
    }
    waits.add(task.name(), awaited_by(task), 1, tables_.now - task.since);
    ++looks;
  }
  return waits;
}

}  // namespace callsign::driver::schedule
