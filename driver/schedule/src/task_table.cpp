#include "task_table.hpp"

#include "kernel_locations.hpp"

namespace callsign::driver::schedule {
namespace {

std::pair<Time, wire::TaskId> deadline_of(const TaskRequest& request) {
  return {request.submitted_at + to_duration(request.options.timeout.value_or(Seconds())),
          request.id};
}

/// A new task goes last, and one that has come back goes first. Rows keep their exact order, since
/// a map's reader waits for the earliest.
TaskRef place_for(const Task& task, TaskList& list) {
  const auto order = [](const Task& of) {
    const TaskRequest& request = of.request;
    return std::pair(request.rows.group ? of.turn().root : request.id, request.rows.first);
  };
  if (list.empty() || !task.request.rows.group) {
    const bool is_new =
        task.worker == nullptr && !list.empty() && order(list.front()) < order(task);
    return is_new ? list.end() : list.begin();
  }
  return order(list.back()) < order(task) ? list.end()
                                          : std::ranges::find_if(list, [&](const Task& other) {
                                              return order(task) < order(other);
                                            });
}

}  // namespace

TaskRef TaskTable::add(TaskRequest&& request, wire::VariantName variant) {
  ReadyQueue& queue = queues_.queue_for(request, variant, now_);
  ++queue.users;
  const auto task = parked_.emplace(parked_.end(), std::move(request), queue);
  task->phase = Task::Phase::parked;
  task->since = now_;
  tasks_.emplace(task->request.id, task);
  if (tracer_ != nullptr) {
    tracer_->enrolled(task->request);
  }
  if (task->request.options.timeout) {
    deadlines_.insert(deadline_of(task->request));
  }
  if (RowGroup* group = task->request.rows.group.get()) {
    group->tasks.insert(task->request.id);
    queue.has_runs = true;
  }
  if (task->role() == Role::constructor) {
    actors_[task->request.id];
  }
  for (const Handle& handle : task->request.handles) {
    actors_.add_user(handle.actor);
  }
  return task;
}

void TaskTable::erase(TaskRef task) {
  TaskList gone;
  gone.splice(gone.end(), list_of(*task), task);
  tasks_.erase(task->request.id);
  --task->queue->users;
  if (RowGroup* group = task->request.rows.group.get()) {
    group->tasks.erase(task->request.id);
  }
  const bool was_waiting = task->worker == nullptr && !task->has_delegated();
  take_off_worker(*task);
  if (task->kin) {
    families_.task_erased(*task);
  }
  if (const CachedCall* cached = task->cached()) {
    cached_calls_.forget(task->request.id, *cached);
  }
  for (const Handle& handle : task->request.handles) {
    actors_.remove_user(handle.actor);
  }
  if (tracer_ != nullptr) {
    tracer_->forgotten(task->request.id, was_waiting);
  }
  if (task->role() == Role::method) {
    actors_.method_forgotten(*task);
  }
}

std::optional<TaskRef> TaskTable::find(wire::TaskId id) const {
  const auto found = tasks_.find(id);
  return found != tasks_.end() ? std::optional(found->second) : std::nullopt;
}

void TaskTable::drop_deadline(Task& task) {
  if (task.request.options.timeout) {
    deadlines_.erase(deadline_of(task.request));
  }
}

bool TaskTable::settle(Task& task) {
  drop_deadline(task);
  return !std::exchange(task.settled, true);
}

std::optional<TaskRef> TaskTable::next_overdue() const {
  return !deadlines_.empty() && deadlines_.begin()->first <= now_ ? find(deadlines_.begin()->second)
                                                                  : std::nullopt;
}

void TaskTable::move_to(TaskRef task, Task::Phase phase) {
  ReadyQueue& queue = *task->queue;
  TaskList& target = phase == Task::Phase::queued ? queue.ready : parked_;
  target.splice(place_for(*task, target), list_of(*task), task);
  take_off_worker(*task);
  task->phase = phase;
  task->since = now_;
  if (phase == Task::Phase::queued && task == queue.ready.begin()) {
    queues_.relist(queue);
  }
}

void TaskTable::stage(TaskRef task, Worker& worker) {
  move_to(task, Task::Phase::parked);
  task->extras->staging_at = &worker;
  worker.staging.insert(task->request.id);
  worker.staging_cpus += task->queue->cpus;
  book(*task, worker);
  if (tracer_ != nullptr) {
    tracer_->staged(task->request.id);
  }
}

void TaskTable::unstage(Task& task) {
  if (Worker* worker = task.extras ? std::exchange(task.extras->staging_at, nullptr) : nullptr) {
    worker->staging.erase(task.request.id);
    worker->staging_cpus -= task.queue->cpus;
    unbook(task, *worker);
  }
}

void TaskTable::assign(TaskRef task, Worker& worker, std::uint64_t bytes) {
  worker.tasks.splice(worker.tasks.end(), list_of(*task), task);
  task->worker = &worker;
  task->phase = Task::Phase::sent;
  task->since = now_;
  task->sent_bytes = bytes;
  worker.bytes += bytes;
  charge(*task, worker);
}

void TaskTable::free_cpus(Task& task) {
  uncharge(task, *task.worker);
  task.freed_cpus = true;
  book(task, *task.worker);
}

void TaskTable::set_waiting(Task& task, bool is_waiting) {
  Worker& worker = *task.worker;
  if (task.is_waiting == is_waiting) {
    return;
  }
  if (!std::exchange(task.has_waited, true)) {
    task.queue->has_parents = true;
    ++worker.parent_count;
    ++worker.parents[{task.queue->function, task.queue->depth}];
    worker.bytes -= std::exchange(task.sent_bytes, 0);
    wake_stalled_actors(worker);
  }
  uncharge(task, worker);
  task.is_waiting = is_waiting;
  charge(task, worker);
  is_waiting ? static_cast<void>(waiting_.insert(task.request.id))
             : static_cast<void>(waiting_.erase(task.request.id));
}

TaskList& TaskTable::list_of(const Task& task) {
  if (task.worker != nullptr) {
    return task.worker->tasks;
  }
  return task.phase == Task::Phase::queued ? task.queue->ready : parked_;
}

/// The task has left its worker's list already.
void TaskTable::take_off_worker(Task& task) {
  unstage(task);
  if (task.worker == nullptr) {
    return;
  }
  if (tracer_ != nullptr) {
    tracer_->left(task.request.id);
  }
  if (task.role() != Role::function) {
    actors_.task_left(task);
  }
  workers_.set_phase(task, Task::Phase::queued);
  Worker& worker = *std::exchange(task.worker, nullptr);
  worker.bytes -= task.sent_bytes;
  if (std::exchange(task.has_waited, false)) {
    --worker.parent_count;
    const auto count = worker.parents.find({task.queue->function, task.queue->depth});
    if (--count->second == 0) {
      worker.parents.erase(count);
    }
    waiting_.erase(task.request.id);
  }
  uncharge(task, worker);
  task.is_waiting = false;
  if (task.kin) {
    families_.attempt_ended(task);
  }
  wake_stalled_actors(worker);
}

void TaskTable::wake_stalled_actors(Worker& worker) {
  while (!worker.stalled_actors.empty()) {
    actors_.wake(worker.stalled_actors.extract(worker.stalled_actors.begin()).value());
  }
}

void TaskTable::book(Task& task, Worker& worker) {
  KernelLocations::task_booked(task, worker);
  workers_.book(task, worker);
}

void TaskTable::unbook(Task& task, Worker& worker) {
  KernelLocations::task_unbooked(task, worker);
  workers_.unbook(task, worker);
}

void TaskTable::charge(Task& task, Worker& worker) {
  worker.cpus += task.cpus();
  if (task.role() != Role::constructor) {
    worker.expected += std::min(task.estimate(), horizon) * task.cpus();
  }
  book(task, worker);
}

void TaskTable::uncharge(Task& task, Worker& worker) {
  worker.cpus -= task.cpus();
  worker.expected -= std::min(task.expected, horizon * task.cpus());
  unbook(task, worker);
}

}  // namespace callsign::driver::schedule
