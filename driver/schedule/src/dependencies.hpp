#pragma once

#include "schedule/objects.hpp"
#include "task_table.hpp"

namespace callsign::driver::schedule {

/// What parked tasks wait for: first the tasks that make their inputs, and then the stored inputs'
/// arrival at a worker. Tasks that have news go on a list, so that a long chain needs no deep
/// stack.
class Dependencies {
 public:
  struct Status {
    bool is_ready = false;
    /// Some input has to be made again, and the task's worker may be needed for that.
    bool is_input_lost = false;
    /// If it never will be ready: the error, and the first in the chain that led to it.
    std::optional<Cause> error{};
    std::shared_ptr<const Cause> first_cause{};
  };

  Dependencies(const TaskTable& tasks, Objects& objects) : tasks_(tasks), objects_(objects) {}

  /// Has a new task wait for those of its inputs that are pending.
  void add(Task& task);
  /// Has a cached call read the result that it has found, or will find.
  void want(Outcome& outcome, CacheNote::Want want);
  /// Wakes the cached calls that wait for the outcome's summary or its end.
  void wake_cached_calls(Outcome& outcome);
  /// The outcome is no longer pending.
  void wake_dependents(Outcome& outcome);
  /// Wakes the tasks that wait for one changed object. Returns false if none has changed.
  bool wake_for_changed_object();
  /// The task may have moved on, or gone, since it was woken.
  std::optional<wire::TaskId> take_woken();

  /// Once every input has been made, puts them in the task as a Call has them.
  static Status gather(Task& task);
  /// Whether its stored inputs exist, and are at the worker if one is given. If not, this starts to
  /// make or move them, and wakes the task when there is news.
  Status bring(const Task& task, const Worker* to, Time now);
  /// The same for one object, which is brought to the driver if no worker is given.
  Objects::Status bring_one(const Task& task, wire::ObjectName name, const Worker* to, Time now);
  /// For a task that has other news.
  void wake(wire::TaskId id) { woken_.push_back(id); }

 private:
  const TaskTable& tasks_;
  Objects& objects_;
  /// Each task that waits for an object, or for its copy at a worker, is listed under one.
  std::map<Objects::Change, std::set<wire::TaskId>> waiters_;
  std::deque<wire::TaskId> woken_;
};

}  // namespace callsign::driver::schedule
