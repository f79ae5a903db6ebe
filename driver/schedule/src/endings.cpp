#include "endings.hpp"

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
  tables.effects.fail(task.request.slot, kind, message);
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
  if (task->is_suspended) {
    settle_as_failed(tables, *task, ErrorKind::cancelled, task->name() + " was suspended");
  }
  if (task->settled) {
    tables.tasks.erase(task);
  } else if (task->role() == Role::method) {
    tables.tasks.move_to(task, Task::Phase::parked);
    tables.actors[task->request.actor].unsent.insert(task->request.id);
  } else {
    tables.tasks.move_to(task, Task::Phase::queued);
  }
}

void retry_or_fail(Tables& tables, TaskRef task, ErrorKind kind, const std::string& message) {
  ++task->attempt;
  if (++task->failures <= task->request.options.retries) {
    requeue(tables, task);
  } else {
    fail(tables, task, kind,
         task->failures > 1 ? fmt::format("after {} attempts: {}", task->failures, message)
                            : message);
  }
}

}  // namespace callsign::driver::schedule
