// How a task waits for its inputs: for the tasks that make them, and then for them to reach a
// worker.
#include "scheduler/scheduler.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace callsign::driver {

void Scheduler::await_inputs(Tasks::iterator task) {
  const TaskRequest& request = task->request;
  if (!task->extras && (!request.inputs.empty() || request.function->signature.yields())) {
    task->extras = std::make_unique<Extras>();
  }
  if (request.inputs.empty() && task->role() != Role::method) {
    return move_to(task, Task::Phase::queued);
  }
  if (task->role() == Role::method) {
    actors_[request.actor].unsent.insert(request.id);
    actors_to_serve_.insert(request.actor);
  }
  for (const Receipt& input : request.inputs) {
    if (input->phase == Outcome::Phase::pending) {
      ++task->extras->unresolved;
      input->dependents.push_front(request.id);
    }
  }
  to_reconsider_.push_back(request.id);
}

void Scheduler::wake_dependents(Outcome& outcome) {
  outcome.dependents.reverse();
  for (const wire::TaskId id : std::exchange(outcome.dependents, {})) {
    const auto task = tasks_.find(id);
    if (task != tasks_.end() && (--task->second->extras->unresolved == 0 || outcome.cause)) {
      to_reconsider_.push_back(id);
    }
  }
}

/// Does one piece of what earlier events have left to do. Returns false if there is none.
bool Scheduler::follow_up() {
  if (!to_reconsider_.empty()) {
    const auto task = tasks_.find(to_reconsider_.front());
    to_reconsider_.pop_front();
    if (task != tasks_.end() && task->second->phase == Task::Phase::parked) {
      reconsider(task->second);
    }
  } else if (const std::optional<Objects::Change> change = objects_.next_change()) {
    if (const auto waiting = waiters_.extract(*change)) {
      to_reconsider_.assign(waiting.mapped().begin(), waiting.mapped().end());
    }
  } else if (!actors_to_serve_.empty()) {
    serve_actor(actors_to_serve_.extract(actors_to_serve_.begin()).value());
  } else {
    std::vector<Objects::Recipe> recipes = objects_.take_recomputations();
    for (Objects::Recipe& recipe : recipes) {
      const auto task = enroll(std::move(recipe.request));
      task->attempt = recipe.attempt;
      task->failures = recipe.failures;
      task->extras = std::make_unique<Extras>(Extras{.recomputes = true});
      await_inputs(task);
    }
    return !recipes.empty();
  }
  return true;
}

void Scheduler::reconsider(Tasks::iterator task) {
  if (!gather_inputs(task)) {
    return;
  }
  if (task->role() == Role::method) {
    actors_to_serve_.insert(task->request.actor);
    return;
  }
  Worker* worker = task->extras->staging_at;
  if (!inputs_ready(task, worker)) {
    return;
  }
  // A constructor is among the actors already.
  if (worker != nullptr && worker->admits(*task) &&
      (task->may_go_ahead() || worker->cpus + task->lane->cpus <= worker->capacity.cpus) &&
      (task->role() == Role::constructor || worker->fits_beside_actors(*task->lane))) {
    send(task, *worker, *task->lane->route_to(*worker));
  } else {
    move_to(task, Task::Phase::queued);
  }
}

/// Returns false if some input is still to be made, or if the task has failed.
bool Scheduler::gather_inputs(Tasks::iterator task) {
  const std::vector<Receipt>& inputs = task->request.inputs;
  if (inputs.empty() || !task->extras->inputs.empty()) {
    return true;
  }
  for (const Receipt& input : inputs) {
    if (const std::shared_ptr<const Cause> cause = input->cause) {
      give_up(
          task, cause->kind,
          fmt::format("{} did not run, since an input failed: {}", task->name(), cause->message),
          cause);
      return false;
    }
  }
  Extras& extras = *task->extras;
  if (extras.unresolved > 0) {
    return false;
  }
  List small;
  for (const Receipt& input : inputs) {
    const os::Buffer value = input->small_value.contiguous();
    small.push_back(input->name ? Value() : Bytes(value.bytes().begin(), value.bytes().end()));
    if (input->name) {
      extras.stored.push_back(input->name);
    }
  }
  if (extras.stored.size() > bounds::max_stored_inputs) {
    give_up(task, ErrorKind::limit_exceeded,
            fmt::format("{} has {} large inputs, and the limit is {}; combine them in stages",
                        task->name(), extras.stored.size(), bounds::max_stored_inputs));
    return false;
  }
  extras.inputs = wire::encode_value(std::move(small));
  return true;
}

/// Whether its stored inputs exist, and are at the worker if one is given. If not, sees to that and
/// parks the task until there is news, or fails it.
bool Scheduler::inputs_ready(Tasks::iterator task, const Worker* at) {
  std::optional<wire::ObjectName> awaited;
  bool all_exist = true;
  for (const wire::ObjectName name : task->stored()) {
    Objects::Status status = objects_.ensure(name);
    if (!status.ready && std::exchange(all_exist, false)) {
      awaited = name;
    }
    status = status.ready && at != nullptr ? objects_.bring(name, at->id, now_) : status;
    if (status.failure) {
      const auto cause = std::make_shared<const Cause>(*status.failure);
      give_up(task, cause->kind, fmt::format("{} did not run: {}", task->name(), cause->message),
              cause);
      return false;
    }
    // They arrive in order, so waiting for the last saves looking at them all for each.
    awaited = all_exist && !status.ready ? name : awaited;
  }
  if (!all_exist) {
    // Its worker may be needed to make them again.
    move_to(task, Task::Phase::parked);
  }
  if (awaited) {
    waiters_[{*awaited, all_exist && at != nullptr ? std::optional(at->id) : std::nullopt}].insert(
        task->request.id);
  }
  return !awaited;
}

void Scheduler::stage(Tasks::iterator task, Worker& worker) {
  move_to(task, Task::Phase::parked);
  task->extras->staging_at = &worker;
  worker.staging.insert(task->request.id);
  worker.staging_cpus += task->lane->cpus;
  book(*task, worker);
  if (tracer_ != nullptr) {
    tracer_->staged(task->request.id);
  }
  reconsider(task);
}

void Scheduler::unstage(Task& task) {
  if (Worker* worker = task.extras ? std::exchange(task.extras->staging_at, nullptr) : nullptr) {
    worker->staging.erase(task.request.id);
    worker->staging_cpus -= task.lane->cpus;
    unbook(task, *worker);
  }
}

}  // namespace callsign::driver
