#pragma once

#include "tables.hpp"

namespace callsign::driver::schedule {

/// Fails a task that can never be placed, because what it needs is held until such a task has run:
/// by a parent that waits with the only GPU, say, or by an actor that the task itself was given.
///
/// Those tasks may be other drivers'. So each driver marks its own as stalled, and workers tell all
/// drivers what the marked ones hold.
class DeadlockBreaker {
 public:
  explicit DeadlockBreaker(Tables& tables) : tables_(tables) {}

  /// Call every bounds::tick.
  void tick();

 private:
  using Holders = std::set<wire::TaskId>;

  /// What stays at workers for as long as this task has not run: the tasks that wait for it, and
  /// their actors and streams, and its own actors.
  Holders kept_by(const Task& queued) const;
  std::vector<wire::TaskId> dependants_of(const Task& queued) const;
  bool has_running_descendant(const Task& task) const;
  void add_callers(const Task& actor, std::vector<wire::TaskId>& above) const;
  void add_actor(wire::TaskId handle, Holders& holders) const;
  void add_holdings(const Task& waiting, Holders& holders) const;
  void mark(const Holders& holders);
  void fail_with_siblings(const Task& victim);

  Tables& tables_;
  std::map<wire::TaskId, std::uint32_t> marked_attempts_;
  Time quiet_until_{};
};

}  // namespace callsign::driver::schedule
