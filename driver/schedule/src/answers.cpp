#include "answers.hpp"

#include "endings.hpp"
#include "replies.hpp"
#include "text/wording.hpp"

#include <fmt/core.h>

namespace callsign::driver::schedule {
namespace {

/// A payload that the driver has no memory for arrives empty.
bool refuse_if_too_large(Tables& tables, TaskRef task, const wire::Payload& payload,
                         const char* what) {
  if (payload.empty()) {
    give_up(tables, task, ErrorKind::limit_exceeded,
            fmt::format("{} of {} is more than the driver's memory can hold", what, task->name()));
  }
  return payload.empty();
}

void refuse_replay(Tables& tables, TaskRef task) {
  give_up(tables, task, ErrorKind::task_crashed,
          fmt::format("{} was interrupted after {}, and run again it did not yield the same ones; "
                      "seed it, or have it checkpoint",
                      task->name(), counted(task->extras->given.count, "item")));
}

/// Makes a method's checkpoint its actor's.
void commit_checkpoint(Tables& tables, Task& method) {
  if (method.extras && !method.extras->uncommitted.empty()) {
    if (const auto constructor = tables.tasks.find(method.request.actor)) {
      (*constructor)->make_extras().checkpoint = std::exchange(method.extras->uncommitted, {});
    }
  }
}

/// Applies the changes to a program's folder, and returns the whole checkpoint.
wire::Payload update_folder(Task& task, const wire::Payload& update) {
  using files::FolderCheckpoint;
  std::shared_ptr<const FolderCheckpoint>& held = task.make_extras().folder;
  try {
    if (!held) {
      held = std::make_shared<FolderCheckpoint>(
          task.checkpoint().empty()
              ? FolderCheckpoint()
              : FolderCheckpoint::from_value(wire::decode_value(task.checkpoint())));
    }
    FolderCheckpoint next = FolderCheckpoint::from_value(wire::decode_value(update));
    next.complete_from(*held);
    held = std::make_shared<FolderCheckpoint>(std::move(next));
    return wire::encode_value(held->to_value());
  } catch (const Error& error) {
    throw BadMessage(error.what());
  }
}

}  // namespace

void on_answer(Tables& tables, TaskRef task, wire::Result&& result) {
  if (task->rows() > 1 && !task->settled) {
    throw BadMessage("a run has one result for several rows");
  }
  task->queue->count_steady_rows(1);
  if (!task->extras || !task->extras->is_probe) {
    task->queue->estimate.observe(result.run.time - result.run.kernel_time);
  }
  const bool is_stored = result.stored_bytes > 0;
  if (task->role() == Role::constructor) {
    throw BadMessage("an actor has a result");
  }
  commit_checkpoint(tables, *task);
  if (!is_stored) {
    refuse_if_too_large(tables, task, result.value, "the result");
  }
  if (task->extras && task->extras->of_attempt.count < task->extras->given.count) {
    refuse_replay(tables, task);
  }
  if (task->kin && task->kin->requests.forward && !task->settled && !is_stored) {
    return start_forwarding(tables, task, std::move(result));
  }
  const Worker& worker = *task->worker;
  succeed(tables, task, worker.id, worker.own_id, std::move(result));
}

void on_answer(Tables& tables, TaskRef task, wire::Failure&& failure) {
  if (!failure.exception.empty() || task->extras) {
    task->make_extras().exception = std::move(failure.exception);
  }
  const std::optional<TaskRef> constructor = tables.tasks.find(task->request.actor);
  const bool can_move = task->request.options.retries > 0 &&
                        (!constructor || (*constructor)->request.options.retries > 0);
  // As a worker drains, Slurm signals a task's children too, and the task may fail of their death.
  if (task->worker->group == nullptr && can_move &&
      (failure.kind == ErrorKind::task_failed || failure.kind == ErrorKind::task_crashed)) {
    on_answer(tables, task, wire::Returned{failure.attempt, true});
  } else if (worth_retrying(failure.kind, task->request.options)) {
    retry_or_fail(tables, task, failure.kind, failure.message);
  } else {
    commit_checkpoint(tables, *task);
    fail(tables, task, failure.kind, failure.message);
  }
}

void on_answer(Tables& tables, TaskRef task, wire::Returned&& returned) {
  if (returned.started && task->request.options.retries == 0) {
    return fail(
        tables, task, ErrorKind::worker_lost,
        fmt::format("{} was running when its worker, {}, was told to stop, and with no {} it may "
                    "not run again",
                    task->name(), task->worker->name,
                    task->role() == Role::constructor ? "restarts" : "retries"));
  }
  task->attempt += returned.started ? 1 : 0;
  if (task->extras && task->phase == Task::Phase::recalled) {
    task->extras->was_recalled = true;
  }
  requeue(tables, task);
}

void on_answer(Tables& tables, TaskRef task, wire::RecallRefused&& /*refused*/) {
  task->went_ahead = false;
  tables.workers.set_phase(*task, Task::Phase::running);
  tables.workers.rerank(*task->worker);
}

void on_answer(Tables& tables, TaskRef task, wire::Lingering&& lingering) {
  commit_checkpoint(tables, *task);
  settle_as_failed(tables, *task, lingering.kind, lingering.message);
  tables.workers.set_phase(*task, Task::Phase::running);
  task->lingers = true;
  task->noticed = lingering.noticed;
  if (lingering.freed_cpus) {
    tables.tasks.free_cpus(*task);
  }
  tables.workers.rerank(*task->worker);
}

void on_answer(Tables& tables, TaskRef task, wire::Checkpoint&& checkpoint) {
  if (refuse_if_too_large(tables, task, checkpoint.value, "a checkpoint")) {
    return;
  }
  if (checkpoint.is_folder_update) {
    checkpoint.value = update_folder(*task, checkpoint.value);
  }
  if (task->role() == Role::method) {
    task->make_extras().uncommitted = std::move(checkpoint.value);
    if (task->request.options.retries == 0) {
      commit_checkpoint(tables, *task);
    }
  } else {
    task->make_extras().checkpoint = std::move(checkpoint.value);
    task->extras->at_checkpoint = task->extras->of_attempt;
  }
  if (TaskListener* listener = task->listener()) {
    return listener->checkpointed(checkpoint.attempt, task->checkpoint(), task->extras->folder);
  }
  tables.effects.send(task->worker->id, wire::Acknowledged{checkpoint.attempt});
}

void on_answer(Tables& tables, TaskRef task, wire::Metrics&& metrics) {
  if ((metrics.value.is_large() && task->listener() == nullptr) || metrics.value.empty()) {
    throw BadMessage("a task's metrics are too large");
  }
  if (TaskListener* listener = task->listener()) {
    return listener->reported(metrics.attempt, std::move(metrics.value));
  }
  Task* subject = task->is_rank() ? tables.tasks.families().parent_of(*task) : &*task;
  if (subject != nullptr && !subject->settled && !subject->recomputes()) {
    tell_metrics(tables, *subject, std::move(metrics.value));
  }
  tables.effects.send(task->worker->id, wire::Acknowledged{metrics.attempt});
}

void on_answer(Tables& /*tables*/, TaskRef task, wire::Output&& output) {
  if (TaskListener* listener = task->listener(); listener != nullptr && !output.value.is_large()) {
    listener->printed(output.attempt, std::move(output.value));
  }
}

void on_answer(Tables& tables, TaskRef /*task*/, wire::Timing&& timing) {
  if (tables.tracer != nullptr) {
    tables.tracer->timed(timing);
  }
}

void on_answer(Tables& tables, TaskRef task, wire::Item&& item) {
  if (!task->yields()) {
    throw BadMessage("an item comes from a function that is not a stream");
  }
  if (task->settled || refuse_if_too_large(tables, task, item.value, "an item")) {
    return;
  }
  TaskExtras& extras = *task->extras;
  const std::uint64_t hash =
      task->request.options.retries > 0
          ? std::hash<std::string_view>()(os::as_text(item.value.piece(0).bytes()))
          : 0;
  extras.of_attempt = {extras.of_attempt.count + 1, extras.of_attempt.hash * 31 + hash};
  if (extras.of_attempt.count > extras.given.count) {
    extras.given = extras.of_attempt;
    tell_item(tables, *task, std::move(item.value));
  } else if (extras.of_attempt.count == extras.given.count &&
             extras.of_attempt.hash != extras.given.hash) {
    refuse_replay(tables, task);
  } else {
    tables.effects.send(task->worker->id, wire::Taken{item.attempt});
  }
}

void on_answer(Tables& tables, TaskRef task, wire::Started&& /*started*/) {
  if (task->role() != Role::constructor) {
    throw BadMessage("a call that is not a constructor's starts an actor");
  }
  tables.workers.set_phase(*task, Task::Phase::running);
  task->worker->bytes -= std::exchange(task->sent_bytes, 0);
  tables.workers.rerank(*task->worker);
  task->went_ahead = false;
  if (!task->settled) {
    tables.actors[task->request.id].alive = true;
    tables.actors.wake(task->request.id);
  }
  if (task->request.options.retries == 0) {
    // It will never be built again, so its arguments can go.
    task->request.arguments = {};
    task->request.inputs.clear();
    task->extras.reset();
    for (const Handle& handle : std::exchange(task->request.handles, {})) {
      tables.actors.remove_user(handle.actor);
    }
  }
}

void on_answer(Tables& tables, TaskRef task, wire::Prepared&& /*prepared*/) {
  tables.kernels.task_prepared(*task);
}

}  // namespace callsign::driver::schedule
