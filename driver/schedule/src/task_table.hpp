#pragma once

#include "family_table.hpp"
#include "ready_queues.hpp"
#include "schedule/tracer.hpp"

namespace callsign::driver::schedule {

/// Every task that is unsettled or that a worker has yet to answer. It moves them between lists,
/// and keeps the other tables' counts in step. It decides nothing.
class TaskTable {
 public:
  /// `now` is kept up to date by the caller. `tracer` may be null.
  TaskTable(WorkerTable& workers, ReadyQueues& queues, ActorTable& actors, Tracer* tracer,
            const Time& now)
      : workers_(workers), queues_(queues), actors_(actors), tracer_(tracer), now_(now) {}

  /// It starts out parked.
  TaskRef add(TaskRequest&& request, wire::VariantName variant = {});
  void erase(TaskRef task);
  std::optional<TaskRef> find(wire::TaskId id) const;
  TaskRef at(wire::TaskId id) const { return tasks_.at(id); }
  const os::RecycledMap<wire::TaskId, TaskRef>& all() const { return tasks_; }
  const TaskList& parked() const { return parked_; }

  /// Returns false if it was settled before.
  bool settle(Task& task);
  /// An unsettled task that has reached its timeout.
  std::optional<TaskRef> next_overdue() const;

  /// Parks it or queues it, from wherever it is. A queue stays roughly in the order of submission.
  void move_to(TaskRef task, Task::Phase phase);
  /// Parks it, with its place at the worker booked while its inputs travel there.
  void stage(TaskRef task, Worker& worker);
  void unstage(Task& task);
  /// Moves it to the worker's list. `bytes` is the size of its call.
  void assign(TaskRef task, Worker& worker, std::uint64_t bytes);
  /// For a lingering task, which keeps its other resources.
  void free_cpus(Task& task);
  /// For a parent that starts or stops waiting for its children.
  void set_waiting(Task& task, bool is_waiting);
  const std::set<wire::TaskId>& waiting() const { return waiting_; }
  FamilyTable& families() { return families_; }
  CacheTable& cached_calls() { return cached_calls_; }
  void drop_deadline(Task& task);

 private:
  TaskList& list_of(const Task& task);
  void take_off_worker(Task& task);
  void book(Task& task, Worker& worker);
  void unbook(Task& task, Worker& worker);
  void wake_stalled_actors(Worker& worker);
  void charge(Task& task, Worker& worker);
  void uncharge(Task& task, Worker& worker);

  WorkerTable& workers_;
  ReadyQueues& queues_;
  ActorTable& actors_;
  Tracer* tracer_;
  const Time& now_;
  os::RecycledMap<wire::TaskId, TaskRef> tasks_;
  std::set<std::pair<Time, wire::TaskId>> deadlines_;
  TaskList parked_;
  std::set<wire::TaskId> waiting_;
  CacheTable cached_calls_;
  FamilyTable families_{tasks_, actors_};
};

}  // namespace callsign::driver::schedule
