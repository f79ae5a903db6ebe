#pragma once

#include "actor_table.hpp"
#include "os/recycling.hpp"

#include <deque>

namespace callsign::driver::schedule {

/// Which task is whose child, and what parents hold. It only keeps the links in step as tasks come
/// and go, and lists the tasks that must be cancelled as a result.
class FamilyTable {
 public:
  FamilyTable(const os::RecycledMap<wire::TaskId, TaskRef>& tasks, ActorTable& actors)
      : tasks_(tasks), actors_(actors) {}

  /// Null if it has none, or that has gone.
  Task* parent_of(const Task& task) const;
  void adopt(Task& parent, Task& child);
  /// For a parent that has failed, or whose attempt has.
  void doom_children(Task& parent);
  std::optional<wire::TaskId> take_doomed();

  /// Lets an attempt know something by a number, or takes that away. Throws BadMessage if the
  /// number is taken.
  void hold(Task& holder, std::uint64_t number, Kin::Held&& held);
  void drop(Task& holder, std::uint64_t number);
  /// These two are for a task that has a Kin.
  void attempt_ended(Task& task);
  void task_erased(Task& task);

 private:
  Task* find(wire::TaskId id) const;
  void doom(Task& task);

  const os::RecycledMap<wire::TaskId, TaskRef>& tasks_;
  ActorTable& actors_;
  std::deque<wire::TaskId> doomed_;
};

}  // namespace callsign::driver::schedule
