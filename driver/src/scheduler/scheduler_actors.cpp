// How the Scheduler sends an actor its calls, in order, across its restarts.
#include "scheduler/scheduler.hpp"

#include <fmt/core.h>

namespace callsign::driver {
namespace {

/// Enough to hide the round trip, and few enough to leave the worker's credit to others.
constexpr std::size_t max_sent_calls = 64;

}  // namespace

void Scheduler::on_answer(Tasks::iterator task, wire::Started&& /*started*/) {
  if (task->role() != Role::constructor) {
    throw BadMessage("a call that is not a constructor's starts an actor");
  }
  Worker& worker = *task->worker;
  set_phase(*task, Task::Phase::running);
  worker.bytes -= std::exchange(task->sent_bytes, 0);
  rerank(worker);
  task->went_ahead = false;
  if (!task->settled) {
    actors_.at(task->request.id).alive = true;
    actors_to_serve_.insert(task->request.id);
  }
  if (task->request.options.retries == 0) {
    // It will never be built again, so its arguments can go.
    task->request.arguments = {};
    task->request.inputs.clear();
    task->extras.reset();
  }
}

void Scheduler::release_actor(wire::TaskId constructor) {
  if (const auto actor = actors_.find(constructor); actor != actors_.end()) {
    actor->second.released = true;
    actors_to_serve_.insert(constructor);
  }
}

/// Called as a constructor or a method leaves its worker, and before that for a method that came
/// back unanswered, which means that its actor is going.
void Scheduler::actor_left(const Task& task, bool call_came_back) {
  const bool is_method = task.role() == Role::method;
  const auto found = actors_.find(is_method ? task.request.actor : task.request.id);
  if (found == actors_.end()) {
    return;
  }
  Actor& actor = found->second;
  if (is_method && !call_came_back) {
    --actor.sent;
    actor.stale -= actor.stale > 0 ? 1 : 0;
  } else if (!is_method || actor.stale == 0) {
    actor.alive = false;
    actor.stale = actor.sent;
  }
  actors_to_serve_.insert(found->first);
}

void Scheduler::serve_actor(wire::TaskId id) {
  const auto found = actors_.find(id);
  if (found == actors_.end()) {
    return;
  }
  Actor& actor = found->second;
  const auto constructor = tasks_.find(id);
  if (constructor == tasks_.end() || constructor->second->settled) {
    while (!actor.unsent.empty()) {
      const auto task = tasks_.at(*actor.unsent.begin());
      const std::shared_ptr<const Cause> cause = task->request.actor_receipt->cause;
      give_up(task, cause->kind,
              fmt::format("{} failed, since its actor is gone: {}", task->name(), cause->message),
              cause);
    }
    if (actor.sent == 0) {
      actors_.erase(found);
    }
    return;
  }
  Worker* worker = constructor->second->worker;
  while (actor.alive && worker->pool != nullptr && actor.stale == 0 &&
         actor.sent < max_sent_calls && !actor.unsent.empty() &&
         send_method(tasks_.at(*actor.unsent.begin()), *worker, actor)) {
    actor.unsent.erase(actor.unsent.begin());
    ++actor.sent;
  }
  if (actor.released && actor.unsent.empty() && actor.sent == 0) {
    give_up(constructor->second, ErrorKind::cancelled,
            constructor->second->name() + " was released");
  }
}

/// Returns false if the task must wait, or has failed.
bool Scheduler::send_method(Tasks::iterator task, Worker& worker, const Actor& actor) {
  const PinnedFunction& method = *task->request.function;
  const auto offer = actor.build->find(method.signature.name);
  if (offer == actor.build->end() || offer->second.fingerprint != method.fingerprint) {
    give_up(task, ErrorKind::build_mismatch,
            fmt::format("{} is not a method of this actor, which is of another build",
                        method.signature.text()));
    return false;
  }
  if (!gather_inputs(task) || !inputs_ready(task, &worker) ||
      (actor.sent > 0 && !task->may_go_ahead())) {
    return false;
  }
  if (!worker.admits(*task)) {
    worker.stalled_actors.insert(task->request.actor);
    return false;
  }
  send(task, worker, {worker.pool, offer->second.index, actor.build});
  set_phase(*task, Task::Phase::running);
  return true;
}

}  // namespace callsign::driver
