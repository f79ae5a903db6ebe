#include "endings.hpp"

#include "cached_calls.hpp"
#include "replies.hpp"
#include "text/wording.hpp"

#include <fmt/core.h>

namespace callsign::driver::schedule {

bool worth_retrying(ErrorKind kind, const TaskOptions& options) {
  return kind == ErrorKind::task_crashed || kind == ErrorKind::worker_lost ||
         (kind == ErrorKind::task_failed && options.retry_exceptions);
}

bool settle_as_failed(Tables& tables, Task& task, ErrorKind kind, const std::string& message,
                      std::shared_ptr<const Cause> first_cause) {
  if (!tables.tasks.settle(task)) {
    return false;
  }
  tables.tasks.families().doom_children(task);
  if (task.recomputes()) {
    // The message may quote a chain of causes, whose length has no bound.
    tables.objects.recomputation_failed(tables.result_name_of(task),
                                        abridge(message, 2 * kibibyte));
    return true;
  }
  Outcome& outcome = *task.request.slot;
  outcome.phase = Outcome::Phase::failed;
  std::string exception =
      kind == ErrorKind::task_failed && task.extras ? std::move(task.extras->exception) : "";
  outcome.cause = first_cause
                      ? std::move(first_cause)
                      : std::make_shared<const Cause>(Cause{kind, message, std::move(exception)});
  tables.dependencies.wake_dependents(outcome);
  if (task.role() == Role::constructor) {
    tables.actors.wake(task.request.id);
  }
  tell_failure(tables, task, kind, message);
  return true;
}

void give_up(Tables& tables, TaskRef task, ErrorKind kind, const std::string& message,
             std::shared_ptr<const Cause> first_cause) {
  const bool is_first = settle_as_failed(tables, *task, kind, message, std::move(first_cause));
  if (task->worker == nullptr) {
    tables.tasks.erase(task);
  } else if (is_first) {
    tables.effects.send(task->worker->id, wire::Cancel{{task->request.id, task->attempt}});
  }
}

void succeed(Tables& tables, TaskRef task, WorkerId worker,
             const std::shared_ptr<const std::string>& worker_id, wire::Result&& result) {
  const bool is_stored = result.stored_bytes > 0;
  const wire::ObjectName name = tables.result_name_of(*task);
  const auto fill = [&](Outcome& outcome) {
    if (is_stored || (result.value.is_large() && !task->request.options.by_value)) {
      tables.objects.add_result(name, worker, result,
                                {task->request, task->attempt, task->failures});
      tables.objects.use(outcome, name);
    } else if (!task->request.options.by_value) {
      outcome.phase = Outcome::Phase::small;
      outcome.small_value = result.value;
    }
  };
  if (task->cached() != nullptr && !task->settled) {
    const auto held = std::make_shared<Outcome>();
    fill(*held);
    return park_with_result(tables, task, held, std::move(result), worker_id);
  }
  if (!tables.tasks.settle(*task)) {
    if (is_stored) {
      tables.effects.send(worker, wire::Release{name});
    }
  } else if (task->recomputes()) {
    tables.objects.add_result(name, worker, result, {task->request, task->attempt, task->failures});
  } else {
    fill(*task->request.slot);
    tables.dependencies.wake_dependents(*task->request.slot);
    tell_success(tables, *task, worker_id, std::move(result));
  }
  tables.tasks.erase(task);
}

void park_with_result(Tables& tables, TaskRef task, ResultSlot slot, wire::Result&& result,
                      std::shared_ptr<const std::string> worker) {
  Kin& kin = task->make_kin();
  kin.forwarded =
      std::make_unique<Kin::Forwarded>(Kin::Forwarded{std::move(result), std::move(worker)});
  kin.forwarded->result.value = {};
  kin.gang.reset();
  task->request.arguments = task->make_extras().checkpoint = {};
  task->request.inputs = {std::move(slot)};
  task->extras->unresolved = 0;
  for (const Handle& handle : std::exchange(task->request.handles, {})) {
    tables.actors.remove_user(handle.actor);
  }
  for (const wire::TaskId child : kin.children) {
    tables.tasks.at(child)->kin->live_ancestors = kin.live_ancestors;
  }
  tables.tasks.move_to(task, Task::Phase::parked);
  tables.dependencies.add(*task);
}

void start_forwarding(Tables& tables, TaskRef task, wire::Result&& result) {
  if (task->recomputes()) {
    return fail(tables, task, ErrorKind::object_lost,
                "it returned a future this time, and not a value");
  }
  park_with_result(tables, task, task->kin->requests.forward, std::move(result),
                   task->worker->own_id);
}

void finish_forwarding(Tables& tables, TaskRef task) {
  const Outcome& returned = *task->request.inputs[0];
  if (const std::shared_ptr<const Cause> cause = returned.cause) {
    return give_up(tables, task, cause->kind, cause->message, cause);
  }
  if (returned.phase == Outcome::Phase::pending ||
      (task->cached() != nullptr && !store_result(tables, *task))) {
    return;
  }
  Outcome& outcome = *task->request.slot;
  Kin::Forwarded& own = *task->kin->forwarded;
  own.result.value = returned.small_value;
  if (returned.name) {
    tables.objects.use(outcome, returned.name);
  } else {
    outcome.phase = Outcome::Phase::small;
    outcome.small_value = returned.small_value;
  }
  tables.tasks.settle(*task);
  tables.dependencies.wake_dependents(outcome);
  tell_success(tables, *task, own.worker, std::move(own.result));
  tables.tasks.erase(task);
}

void fail(Tables& tables, TaskRef task, ErrorKind kind, const std::string& message) {
  if (task->role() == Role::method && task->worker != nullptr && worth_retrying(kind, {})) {
    tables.actors.method_came_back(*task);
  }
  settle_as_failed(tables, *task, kind, message);
  tables.tasks.erase(task);
}

void requeue(Tables& tables, TaskRef task) {
  if (task->role() == Role::method) {
    tables.actors.method_came_back(*task);
  }
  tables.tasks.families().doom_children(*task);
  if (task->is_suspended) {
    settle_as_failed(tables, *task, ErrorKind::cancelled, task->name() + " was suspended");
  }
  if (task->settled) {
    tables.tasks.erase(task);
  } else if (task->role() == Role::method) {
    tables.tasks.move_to(task, Task::Phase::parked);
    tables.actors.line_up(*task);
  } else {
    tables.tasks.move_to(task, Task::Phase::queued);
  }
}

void retry_or_fail(Tables& tables, TaskRef task, ErrorKind kind, const std::string& message) {
  ++task->attempt;
  if (++task->failures <= task->request.options.retries) {
    requeue(tables, task);
  } else {
    const char* why = task->kin && task->kin->has_lost_retries
                          ? "not retried, since it had started a task with retries=0: "
                          : "";
    fail(tables, task, kind,
         task->failures > 1 ? fmt::format("after {} attempts: {}{}", task->failures, why, message)
                            : why + message);
  }
}

}  // namespace callsign::driver::schedule
