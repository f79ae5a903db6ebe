#pragma once

#include "schedule/objects.hpp"
#include "schedule/tracer.hpp"
#include "waits.hpp"

namespace callsign::driver {

namespace schedule {
class DeadlockBreaker;
struct Tables;
class WaitReasons;
}  // namespace schedule

/// A driver's tasks: where each goes, when it is taken back or tried again, and how it settles.
///
/// A state machine with no I/O, clock or thread. Its owner feeds it events, calls `dispatch` after
/// each batch of them, and carries out its Effects, which must not call back in.
class Scheduler {
 public:
  class Effects : public Objects::Effects {
   public:
    /// Each task gets exactly one call of this or of `fail`. A stored result has no value.
    virtual void succeed(const ResultSlot& slot, const std::shared_ptr<const std::string>& worker,
                         wire::Result&& result) = 0;
    /// Each row of a group gets exactly one call of these two. `rows_settled` follows `succeed` or
    /// `fail` for the slot of the task that had the rows; only a failure is of more than one.
    virtual void rows_succeeded(const RowRange& rows, wire::Payload results, Duration time) = 0;
    virtual void rows_settled(const RowRange& rows, const ResultSlot& slot) = 0;
    /// For a task that takes over rows from another.
    virtual ResultSlot make_slot(wire::TaskId id) = 0;
    /// Each item of a stream, once. `item_taken` makes room for more.
    virtual void item(const ResultSlot& slot, wire::Payload value) = 0;
    virtual void reported(const ResultSlot& slot, wire::Payload metrics) = 0;
    virtual void notice(const std::string& text) = 0;
    /// For the tasks that the scheduler adds: children, ranks and replicas. Ids rise with time.
    virtual wire::TaskId next_task_id() = 0;
    /// Nanoseconds by a clock that all drivers share, roughly.
    virtual std::uint64_t wall_time() = 0;
  };

  /// `identity` is part of its results' names, so no other driver may have the same.
  Scheduler(const DriverOptions& options, std::uint64_t identity, Effects& effects,
            Tracer* tracer = nullptr, ResultCache* cache = nullptr);
  Scheduler(const Scheduler&) = delete;
  Scheduler& operator=(const Scheduler&) = delete;
  ~Scheduler();

  /// Gives the time of the events that follow.
  void advance(Time now);

  /// Throws BadMessage for a bad greeting.
  void worker_joined(WorkerId id, const wire::Welcome& welcome);
  /// `drained` says that none of the tasks that it has not answered was started.
  void worker_lost(WorkerId id, const std::string& reason, bool drained);
  /// Throws BadMessage if the worker breaks the protocol.
  void receive(WorkerId id, wire::Message&& message);

  const PinnedFunction& pin(std::string_view name);
  void unpin_all();
  /// The variant is no part of the request, since only its queue need keep it.
  void submit(TaskRequest&& request, wire::VariantName variant = {});
  void submit(TaskRequest&& request, wire::VariantName variant, Supervision supervision);
  /// Lets a supervised task go on after a report or a checkpoint.
  void acknowledge(const wire::Attempt& attempt);
  void cancel(wire::TaskId id);
  void cancel(const RowGroup& rows);
  /// Lets a running task save and end. It is cancelled if it has no result by then.
  void suspend(wire::TaskId id);
  void item_taken(wire::TaskId id);
  /// The actor or pool ends once its calls are done, and so are the tasks that it was passed to.
  void release_actor(wire::TaskId constructor);

  /// The program needs the result of a cached call, which may not have been read yet.
  void want_result(wire::TaskId id);
  /// The ResultCache's answers.
  void looked_up(wire::TaskId id, ResultCache::Finding&& finding);
  void summarized(std::uint64_t ticket, std::shared_ptr<const ValueSummary> summary);
  void stored(wire::TaskId id, std::shared_ptr<const ValueSummary> summary);

  /// For a driver that is closing. Ends what waits for the program, and so would never end: the
  /// streams, and actors that are in other tasks' way. Returns whether any work is left.
  bool wind_down();
  /// Fails every task as Cancelled, except that a cached result that is found counts as done.
  void cancel_all(const std::string& reason);
  /// After `cancel_all`: the tasks that workers have yet to end.
  struct Stopping {
    std::size_t all = 0;
    /// Those that are known to run on, and of them, those that have seen their cancellation.
    std::size_t lingering = 0;
    std::size_t cleaning_up = 0;
    Duration longest_grace{0};
  };
  Stopping stopping() const;
  /// Fails every task and every fetch as Cancelled.
  void abandon_all(const std::string& reason);

  /// Call every bounds::tick.
  void tick();
  void dispatch();

  /// How many workers like the last that joined it would take to run all the tasks that could run.
  std::uint64_t wanted_workers() const;
  std::uint64_t total_cpus() const;
  Room room_for(const PinnedFunction& function, const TaskOptions& options) const;
  /// While workers are expected, tasks wait without limit for the first worker, and so does a gang
  /// that `most` workers would have room for.
  void expect_workers(std::uint64_t most);

  /// The tasks that no worker has yet.
  Waits waits();
  /// Where it has been sent, if it has.
  std::optional<WorkerId> worker_of(wire::TaskId id) const;
  const FunctionDirectory& functions() const;
  Objects& objects();
  /// These include settled tasks that a worker has yet to answer.
  bool has_tasks() const;
  bool holds_nothing() const;

 private:
  std::unique_ptr<schedule::Tables> tables_;
  std::unique_ptr<schedule::WaitReasons> wait_reasons_;
  std::unique_ptr<schedule::DeadlockBreaker> deadlocks_;
};

}  // namespace callsign::driver
