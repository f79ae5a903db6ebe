// A task's life in the Scheduler: its answers, its retries, and how it settles.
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

std::span<const wire::ObjectName> Scheduler::Task::stored() const {
  return extras ? std::span(extras->stored) : std::span<const wire::ObjectName>();
}

std::uint64_t Scheduler::Task::payload_bytes() const {
  return request.arguments.size() + checkpoint.size() + (extras ? extras->inputs.size() : 0);
}

wire::ObjectName Scheduler::output_of(const Task& task) const {
  return {identity_, static_cast<std::uint64_t>(task.request.id)};
}

void Scheduler::submit(TaskRequest&& request, wire::VariantName variant) {
  await_inputs(enroll(std::move(request), variant));
}

void Scheduler::submit_trial(TaskRequest&& request, wire::VariantName variant, TrialOrder&& order) {
  const auto task = enroll(std::move(request), variant);
  task->attempt = order.attempts;
  task->checkpoint = std::exchange(order.checkpoint, {});
  task->extras = std::make_unique<Extras>();
  task->extras->trial = std::make_unique<TrialOrder>(std::move(order));
  await_inputs(task);
}

void Scheduler::acknowledge(const wire::Attempt& attempt) {
  const auto entry = tasks_.find(attempt.task);
  if (entry != tasks_.end() && entry->second->worker != nullptr &&
      entry->second->attempt == attempt.number) {
    effects_.send(entry->second->worker->id, wire::Held{attempt});
  }
}

std::optional<WorkerId> Scheduler::worker_of(wire::TaskId task) const {
  const auto entry = tasks_.find(task);
  const Worker* worker = entry != tasks_.end() ? entry->second->worker : nullptr;
  return worker != nullptr ? std::optional(worker->id) : std::nullopt;
}

/// It starts out parked.
Scheduler::Tasks::iterator Scheduler::enroll(TaskRequest&& request, wire::VariantName variant) {
  Lane& lane = lane_for(request, variant);
  ++lane.tasks;
  const auto task = parked_.emplace(parked_.end(), std::move(request), lane);
  task->phase = Task::Phase::parked;
  task->since = now_;
  tasks_.emplace(task->request.id, task);
  if (tracer_ != nullptr) {
    tracer_->enrolled(task->request.id, *task->request.function);
  }
  if (task->request.options.timeout) {
    deadlines_.insert(deadline_of(task->request));
  }
  if (task->role() == Role::constructor) {
    actors_[task->request.id];
  }
  return task;
}

/// An answer about any other attempt is late or repeated, and is ignored.
std::optional<Scheduler::Tasks::iterator> Scheduler::find(const Worker& worker,
                                                          const wire::Attempt& attempt) {
  const auto entry = tasks_.find(attempt.task);
  const bool current = entry != tasks_.end() && entry->second->worker == &worker &&
                       entry->second->attempt == attempt.number;
  return current ? std::optional(entry->second) : std::nullopt;
}

/// A payload that the driver has no memory for arrives empty.
bool Scheduler::refuse_if_too_large(Tasks::iterator task, const wire::Payload& payload,
                                    const char* what) {
  if (payload.empty()) {
    give_up(task, ErrorKind::limit_exceeded,
            fmt::format("{} of {} is more than the driver's memory can hold", what, task->name()));
  }
  return payload.empty();
}

void Scheduler::on_answer(Tasks::iterator task, wire::Result&& result) {
  task->lane->estimate.observe(result.run.time - result.run.kernel_time);
  const bool kept = result.stored_bytes > 0;
  const WorkerId worker = task->worker->id;
  Outcome& outcome = *task->request.receipt;
  if (task->role() == Role::constructor) {
    throw BadMessage("an actor has a result");
  }
  commit_checkpoint(*task);
  if (!kept) {
    refuse_if_too_large(task, result.value, "the result");
  }
  if (task->extras && task->extras->of_attempt.count < task->extras->given.count) {
    refuse_replay(task);
  }
  if (!settle(*task)) {
    if (kept) {
      effects_.send(worker, wire::Release{output_of(*task)});
    }
  } else if (task->extras && task->extras->recomputes) {
    objects_.add_result(output_of(*task), worker, result,
                        {task->request, task->attempt, task->failures});
  } else {
    if (kept || (result.value.is_large() && !task->request.options.by_value)) {
      objects_.add_result(output_of(*task), worker, result,
                          {task->request, task->attempt, task->failures});
      objects_.use(outcome, output_of(*task));
    } else if (!task->request.options.by_value) {
      outcome.phase = Outcome::Phase::small;
      outcome.small_value = result.value;
    }
    wake_dependents(outcome);
    effects_.succeed(task->request.receipt, worker, std::move(result));
  }
  forget(task);
}

void Scheduler::on_answer(Tasks::iterator task, wire::Failure&& failure) {
  // As a worker drains, Slurm signals a task's children too, and the task may fail of their death.
  const auto constructor = tasks_.find(task->request.actor);
  const bool can_move =
      task->request.options.retries > 0 &&
      (constructor == tasks_.end() || constructor->second->request.options.retries > 0);
  if (task->worker->pool == nullptr && can_move &&
      (failure.kind == ErrorKind::task_failed || failure.kind == ErrorKind::task_crashed)) {
    on_answer(task, wire::Returned{failure.attempt, true});
  } else if (worth_retrying(failure.kind, task->request.options)) {
    retry_or_fail(task, failure.kind, failure.message);
  } else {
    commit_checkpoint(*task);
    fail(task, failure.kind, failure.message);
  }
}

void Scheduler::on_answer(Tasks::iterator task, wire::Returned&& returned) {
  if (returned.started && task->request.options.retries == 0) {
    fail(task, ErrorKind::worker_lost,
         fmt::format("{} was running when its worker, {}, was told to stop, and with no {} it may "
                     "not run again",
                     task->name(), task->worker->name,
                     task->role() == Role::constructor ? "restarts" : "retries"));
    return;
  }
  task->attempt += returned.started ? 1 : 0;
  if (task->extras && task->phase == Task::Phase::recalled) {
    task->extras->was_recalled = true;
  }
  requeue(task);
}

void Scheduler::on_answer(Tasks::iterator task, wire::Kept&& /*kept*/) {
  task->went_ahead = false;
  set_phase(*task, Task::Phase::running);
  rerank(*task->worker);
}

void Scheduler::on_answer(Tasks::iterator task, wire::Lingering&& lingering) {
  commit_checkpoint(*task);
  settle_as_failed(*task, lingering.kind, lingering.message);
  set_phase(*task, Task::Phase::running);
  task->lingers = true;
  task->noticed = lingering.noticed;
  if (lingering.freed_cpus) {
    uncharge(*task, *task->worker);
    task->freed_cpus = true;
    book(*task, *task->worker);
  }
  rerank(*task->worker);
}

void Scheduler::on_answer(Tasks::iterator task, wire::Checkpoint&& checkpoint) {
  if (refuse_if_too_large(task, checkpoint.value, "a checkpoint")) {
    return;
  }
  if (checkpoint.is_folder_update) {
    checkpoint.value = update_folder(*task, checkpoint.value);
  }
  if (task->role() == Role::method) {
    task->extras = task->extras ? std::move(task->extras) : std::make_unique<Extras>();
    task->extras->uncommitted = std::move(checkpoint.value);
    if (task->request.options.retries == 0) {
      commit_checkpoint(*task);
    }
  } else {
    task->checkpoint = std::move(checkpoint.value);
    if (task->extras) {
      task->extras->at_checkpoint = task->extras->of_attempt;
    }
  }
  if (const TrialOrder* trial = task->trial()) {
    return trial->hear({TrialOrder::News::Kind::checkpoint, checkpoint.attempt, task->checkpoint,
                        task->extras->folder});
  }
  effects_.send(task->worker->id, wire::Held{checkpoint.attempt});
}

/// Returns the whole checkpoint.
wire::Payload Scheduler::update_folder(Task& task, const wire::Payload& update) {
  using files::FolderCheckpoint;
  task.extras = task.extras ? std::move(task.extras) : std::make_unique<Extras>();
  std::shared_ptr<const FolderCheckpoint>& held = task.extras->folder;
  try {
    if (!held) {
      held = std::make_shared<FolderCheckpoint>(
          task.checkpoint.empty()
              ? FolderCheckpoint()
              : FolderCheckpoint::from_value(wire::decode_value(task.checkpoint)));
    }
    FolderCheckpoint next = FolderCheckpoint::from_value(wire::decode_value(update));
    next.complete_from(*held);
    held = std::make_shared<FolderCheckpoint>(std::move(next));
    return wire::encode_value(held->to_value());
  } catch (const Error& error) {
    throw BadMessage(error.what());
  }
}

void Scheduler::on_answer(Tasks::iterator task, wire::Metrics&& metrics) {
  if (metrics.value.is_large() || metrics.value.empty()) {
    throw BadMessage("a task's metrics are too large");
  }
  if (const TrialOrder* trial = task->trial()) {
    return trial->hear(
        {TrialOrder::News::Kind::metrics, metrics.attempt, std::move(metrics.value)});
  }
  if (!task->settled && !(task->extras && task->extras->recomputes)) {
    effects_.reported(task->request.receipt, std::move(metrics.value));
  }
  effects_.send(task->worker->id, wire::Held{metrics.attempt});
}

void Scheduler::on_answer(Tasks::iterator task, wire::Output&& output) {
  if (const TrialOrder* trial = task->trial(); trial != nullptr && !output.text.is_large()) {
    trial->hear({TrialOrder::News::Kind::output, output.attempt, std::move(output.text)});
  }
}

void Scheduler::on_answer(Tasks::iterator /*task*/, wire::Timing&& timing) {
  if (tracer_ != nullptr) {
    tracer_->timed(timing);
  }
}

void Scheduler::commit_checkpoint(Task& method) {
  if (method.extras && !method.extras->uncommitted.empty()) {
    if (const auto constructor = tasks_.find(method.request.actor); constructor != tasks_.end()) {
      constructor->second->checkpoint = std::exchange(method.extras->uncommitted, {});
    }
  }
}

void Scheduler::refuse_replay(Tasks::iterator task) {
  give_up(task, ErrorKind::task_crashed,
          fmt::format("{} was interrupted after {}, and run again it did not yield the same ones; "
                      "seed it, or have it checkpoint",
                      task->name(), counted(task->extras->given.count, "item")));
}

void Scheduler::on_answer(Tasks::iterator task, wire::Item&& item) {
  if (!task->request.function->signature.yields()) {
    throw BadMessage("an item comes from a function that is not a stream");
  }
  if (task->settled || refuse_if_too_large(task, item.value, "an item")) {
    return;
  }
  Extras& extras = *task->extras;
  const std::uint64_t hash =
      task->request.options.retries > 0
          ? std::hash<std::string_view>()(os::as_text(item.value.piece(0).bytes()))
          : 0;
  extras.of_attempt = {extras.of_attempt.count + 1, extras.of_attempt.hash * 31 + hash};
  if (extras.of_attempt.count > extras.given.count) {
    extras.given = extras.of_attempt;
    effects_.item(task->request.receipt, std::move(item.value));
  } else if (extras.of_attempt.count == extras.given.count &&
             extras.of_attempt.hash != extras.given.hash) {
    refuse_replay(task);
  } else {
    effects_.send(task->worker->id, wire::Taken{item.attempt});
  }
}

void Scheduler::item_taken(wire::TaskId task) {
  if (const auto entry = tasks_.find(task);
      entry != tasks_.end() && entry->second->worker != nullptr) {
    effects_.send(entry->second->worker->id, wire::Taken{{task, entry->second->attempt}});
  }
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

void Scheduler::cancel(wire::TaskId task) {
  // One that makes a lost result again has the id of a task that its caller saw finish.
  if (const auto entry = tasks_.find(task);
      entry != tasks_.end() && !(entry->second->extras && entry->second->extras->recomputes)) {
    give_up(entry->second, ErrorKind::cancelled, entry->second->name() + " was cancelled");
  }
}

void Scheduler::suspend(wire::TaskId task) {
  const auto entry = tasks_.find(task);
  if (entry == tasks_.end() || entry->second->worker == nullptr) {
    return cancel(task);
  }
  entry->second->is_suspended = true;
  effects_.send(entry->second->worker->id, wire::Suspend{{task, entry->second->attempt}});
}

bool Scheduler::wind_down() {
  for (auto& [id, worker] : workers_) {
    for (auto task = worker.tasks.begin(); task != worker.tasks.end(); ++task) {
      if (!task->settled && task->request.function->signature.yields()) {
        give_up(task, ErrorKind::cancelled,
                task->name() + " was cancelled: the cluster was closed");
      }
    }
  }
  if (std::any_of(waiting_lanes_.begin(), waiting_lanes_.end(), [this](const auto& entry) {
        const Lane& lane = *entry.second;
        return !lane.queue.empty() && !lane.routes.empty() && actors_block(lane);
      })) {
    // Those that wait to be built go only if the actors in their way are other drivers'.
    const bool has_own = std::any_of(actors_.begin(), actors_.end(), [this](const auto& actor) {
      return worker_of(actor.first).has_value();
    });
    for (const auto& [id, actor] : actors_) {
      if (actor.alive || !has_own) {
        release_actor(id);
      }
    }
  }
  return std::any_of(tasks_.begin(), tasks_.end(), [this](const auto& entry) {
    const Task& task = *entry.second;
    return !task.settled && !task.request.function->signature.yields() &&
           !(task.role() == Role::constructor && actors_.at(entry.first).alive);
  });
}

Scheduler::Stopping Scheduler::stopping() const {
  Stopping counts{tasks_.size()};
  for (const auto& [id, task] : tasks_) {
    if (task->lingers) {
      ++counts.lingering;
      counts.cleaning_up += task->noticed ? 1 : 0;
      counts.longest_grace = std::max<Duration>(counts.longest_grace, task->request.options.grace);
    }
  }
  return counts;
}

void Scheduler::abandon_all(const std::string& reason) {
  objects_.abandon_wants(reason);
  cancel_all(reason);
}

void Scheduler::cancel_all(const std::string& reason) {
  for (auto entry = tasks_.begin(); entry != tasks_.end();) {
    const auto task = (entry++)->second;
    give_up(task, ErrorKind::cancelled, fmt::format("{} was cancelled: {}", task->name(), reason));
  }
}

/// Settles a task now. One that a worker has stays on the books until the worker frees its slot.
void Scheduler::give_up(Tasks::iterator task, ErrorKind kind, const std::string& message,
                        std::shared_ptr<const Cause> first_cause) {
  const bool first = settle_as_failed(*task, kind, message, std::move(first_cause));
  if (task->worker == nullptr) {
    forget(task);
  } else if (first) {
    effects_.send(task->worker->id, wire::Cancel{{task->request.id, task->attempt}});
  }
}

/// For a task that no worker has any longer.
void Scheduler::fail(Tasks::iterator task, ErrorKind kind, const std::string& message) {
  if (task->role() == Role::method && task->worker != nullptr && worth_retrying(kind, {})) {
    actor_left(*task, true);
  }
  settle_as_failed(*task, kind, message);
  forget(task);
}

/// Returns false if it was settled before.
bool Scheduler::settle(Task& task) {
  if (task.request.options.timeout) {
    deadlines_.erase(deadline_of(task.request));
  }
  return !std::exchange(task.settled, true);
}

bool Scheduler::settle_as_failed(Task& task, ErrorKind kind, const std::string& message,
                                 std::shared_ptr<const Cause> first_cause) {
  if (!settle(task)) {
    return false;
  }
  if (task.extras && task.extras->recomputes) {
    // Not the whole chain, whose length has no bound.
    objects_.recomputation_failed(output_of(task), abridge(message, 2 * kibibyte));
    return true;
  }
  Outcome& outcome = *task.request.receipt;
  outcome.phase = Outcome::Phase::failed;
  outcome.cause =
      first_cause ? std::move(first_cause) : std::make_shared<const Cause>(Cause{kind, message});
  wake_dependents(outcome);
  if (task.role() == Role::constructor) {
    actors_to_serve_.insert(task.request.id);
  }
  effects_.fail(task.request.receipt, kind, message);
  return true;
}

/// Takes a task back from its worker.
void Scheduler::requeue(Tasks::iterator task) {
  if (task->role() == Role::method) {
    actor_left(*task, true);
  }
  if (task->is_suspended) {
    settle_as_failed(*task, ErrorKind::cancelled, task->name() + " was suspended");
  }
  if (task->settled) {
    forget(task);
  } else if (task->role() == Role::method) {
    move_to(task, Task::Phase::parked);
    actors_[task->request.actor].unsent.insert(task->request.id);
  } else {
    move_to(task, Task::Phase::queued);
  }
}

/// Parks it or queues it, from wherever it is. A lane stays roughly in the order of submission.
void Scheduler::move_to(Tasks::iterator task, Task::Phase phase) {
  Lane& lane = *task->lane;
  Tasks& target = phase == Task::Phase::queued ? lane.queue : parked_;
  const bool is_new =
      task->worker == nullptr && !target.empty() && target.front().request.id < task->request.id;
  target.splice(is_new ? target.end() : target.begin(), list_of(*task), task);
  release(*task);
  task->phase = phase;
  task->since = now_;
  if (phase == Task::Phase::queued && task == lane.queue.begin()) {
    relist(lane);
  }
}

void Scheduler::forget(Tasks::iterator task) {
  Tasks gone;
  gone.splice(gone.end(), list_of(*task), task);
  tasks_.erase(task->request.id);
  --task->lane->tasks;
  const bool was_waiting = task->worker == nullptr;
  release(*task);
  if (tracer_ != nullptr) {
    tracer_->forgotten(task->request.id, was_waiting);
  }
  if (const auto actor =
          task->role() == Role::method ? actors_.find(task->request.actor) : actors_.end();
      actor != actors_.end()) {
    actor->second.unsent.erase(task->request.id);
    actors_to_serve_.insert(actor->first);
  }
}

Scheduler::Tasks& Scheduler::list_of(const Task& task) {
  if (task.worker != nullptr) {
    return task.worker->tasks;
  }
  return task.phase == Task::Phase::queued ? task.lane->queue : parked_;
}

/// Takes a task, which has left its worker's list, off that worker's account.
void Scheduler::release(Task& task) {
  unstage(task);
  if (task.worker == nullptr) {
    return;
  }
  if (tracer_ != nullptr) {
    tracer_->left(task.request.id);
  }
  if (task.role() != Role::function) {
    actor_left(task, false);
  }
  set_phase(task, Task::Phase::queued);
  Worker& worker = *std::exchange(task.worker, nullptr);
  worker.bytes -= task.sent_bytes;
  uncharge(task, worker);
  if (!worker.stalled_actors.empty()) {
    actors_to_serve_.merge(worker.stalled_actors);
    worker.stalled_actors.clear();
  }
}

/// Takes the CPUs and other resources of a task that was sent off its worker's account.
void Scheduler::uncharge(Task& task, Worker& worker) {
  worker.cpus -= task.cpus();
  worker.expected -= std::min(task.expected, horizon * task.cpus());
  unbook(task, worker);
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
