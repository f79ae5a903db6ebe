#pragma once

#include "estimate.hpp"
#include "scheduler/roster.hpp"
#include "wire/messages.hpp"

#include <list>
#include <map>
#include <set>
#include <unordered_map>

namespace callsign::driver {

/// Names one connection to a worker. A worker that comes back gets another.
enum class WorkerId : std::uint64_t {};

/// What the scheduler hands back with a task's outcome, so that its owner needs no table.
using Receipt = std::shared_ptr<void>;

/// CallOptions, with the defaults filled in.
struct TaskOptions {
  static TaskOptions from(const CallOptions& given, const FunctionDefaults& authors = {});

  int cpus = 1;
  int retries = 3;
  bool retry_exceptions = false;
  std::optional<Seconds> timeout{};
  std::optional<Seconds> run_timeout{};
  std::uint64_t memory_bytes = 0;
};

struct TaskRequest {
  wire::TaskId id{};
  const PinnedFunction* function = nullptr;
  wire::Payload arguments;
  TaskOptions options;
  Time submitted_at{};
  Receipt receipt;
};

/// A driver's tasks: where each goes, when it is taken back or tried again, and how it settles.
///
/// A state machine with no I/O, clock or thread. Its owner feeds it events, calls `dispatch` after
/// each batch of them, and carries out its Effects, which must not call back in.
class Scheduler {
 public:
  class Effects {
   public:
    virtual ~Effects() = default;
    virtual void send(WorkerId worker, wire::Message&& message) = 0;
    /// Each task gets exactly one call of these two.
    virtual void succeed(const Receipt& receipt, WorkerId worker, wire::Result&& result) = 0;
    virtual void fail(const Receipt& receipt, ErrorKind kind, const std::string& message) = 0;
    virtual void notice(const std::string& text) = 0;
  };

  Scheduler(const DriverOptions& options, Effects& effects);

  /// Gives the time of the events that follow.
  void advance(Time now) { now_ = now; }

  /// Throws BadMessage for a bad greeting.
  void worker_joined(WorkerId id, const wire::Welcome& welcome);
  /// `drained` says that none of the tasks that it has not answered was started.
  void worker_lost(WorkerId id, const std::string& reason, bool drained);
  /// Throws BadMessage if the worker breaks the protocol.
  void receive(WorkerId id, wire::Message&& message);

  const PinnedFunction& pin(std::string_view name) { return roster_.pin(name); }
  void unpin_all() { roster_.unpin_all(); }
  void submit(TaskRequest&& request);
  void cancel(wire::TaskId task);
  /// Fails every task as Cancelled.
  void abandon_all(const std::string& reason);

  /// Call every bounds::tick.
  void tick();
  void dispatch();

  const Roster& roster() const { return roster_; }
  /// Includes settled ones that a worker has yet to answer.
  std::size_t task_count() const { return tasks_.size(); }

 private:
  struct Lane;
  struct Worker;

  struct Task {
    enum class Phase : std::uint8_t { queued, sent, recalled, running };

    TaskRequest request;
    Lane* lane;
    Worker* worker = nullptr;
    wire::Payload checkpoint{};
    std::uint64_t sent_bytes = 0;
    Duration expected{0};
    Time queued_at{};
    std::uint32_t attempt = 0;
    int failures = 0;
    Phase phase = Phase::queued;
    bool settled = false;
  };
  using Tasks = std::list<Task>;

  /// Orders a pool's workers, best first: those with a CPU for us, then by the work ahead.
  struct Rank {
    enum class Room : std::uint8_t { open, ahead_only, none };

    Room room;
    std::int64_t load;
    WorkerId id;
    Worker* worker;

    friend bool operator<(const Rank& a, const Rank& b) {
      return std::tie(a.room, a.load, a.id) < std::tie(b.room, b.load, b.id);
    }
  };

  struct Pool {
    PoolId id;
    std::set<Rank> ranks{};
    std::uint64_t blocked_in_pass = 0;
  };

  struct Worker {
    WorkerId id;
    std::string name;
    wire::Capacity capacity;
    std::uint32_t others_cpus;
    Pool* pool = nullptr;  ///< Null once it drains.
    std::set<Rank>::iterator rank{};
    Tasks tasks{};
    std::uint64_t bytes = 0;
    std::int64_t cpus = 0;
    std::int64_t recalled_cpus = 0;
    Duration expected{0};
    bool counted_free = false;
    bool counted_overloaded = false;

    /// CPUs asked of it beyond those that it has. Below zero, some are free.
    std::int64_t excess() const { return cpus + others_cpus - capacity.cpus; }
  };

  /// The waiting tasks of one function and number of CPUs.
  struct Lane {
    struct Route {
      Pool* pool;
      std::uint32_t function;
    };

    const PinnedFunction* function;
    std::uint32_t cpus;
    Tasks queue{};
    std::vector<Route> routes{};
    DurationEstimate estimate{};
    Time unserved_since{};
    bool explained = false;
    bool listed = false;  ///< In `waiting_lanes_`.
    std::uint64_t blocked_in_pass = 0;
  };

  Lane& lane_for(const PinnedFunction& function, std::uint32_t cpus);
  void route(Lane& lane);
  void join_pool(Worker& worker, PoolId id);
  void leave_pool(Worker& worker);
  void on_reloaded(Worker& worker, const wire::Payload& catalog);
  void rerank(Worker& worker);

  std::optional<Tasks::iterator> find(const Worker& worker, const wire::Attempt& attempt);
  void on_result(Tasks::iterator task, wire::Result&& result);
  void on_checkpoint(Tasks::iterator task, wire::Checkpoint&& checkpoint);
  void on_failure(Tasks::iterator task, const wire::Failure& failure);
  void on_returned(Tasks::iterator task, bool started);
  void retry_or_fail(Tasks::iterator task, ErrorKind kind, const std::string& message);
  void give_up(Tasks::iterator task, ErrorKind kind, const std::string& message);
  void fail(Tasks::iterator task, ErrorKind kind, const std::string& message);
  bool settle(Task& task);
  void requeue(Tasks::iterator task);
  void forget(Tasks::iterator task);
  void release(Task& task);
  void set_phase(Task& task, Task::Phase phase);
  void list(Lane& lane);
  void expire_unserved(Lane& lane);

  Lane* oldest_lane();
  bool place_next(Lane& lane);
  void send(Lane& lane, Worker& worker, std::uint32_t function);
  void rebalance(bool thorough);
  bool recall_from(Worker& worker);

  Duration wait_for_worker_;
  Effects& effects_;
  Roster roster_;
  Time now_{};
  std::string last_loss_;

  std::unordered_map<wire::TaskId, Tasks::iterator> tasks_;
  std::set<std::pair<Time, wire::TaskId>> deadlines_;
  std::map<std::pair<const PinnedFunction*, std::uint32_t>, Lane> lanes_;
  std::vector<Lane*> waiting_lanes_;
  std::uint64_t pass_ = 0;

  std::unordered_map<WorkerId, Worker> workers_;
  std::map<PoolId, Pool> pools_;
  /// Workers where tasks of ours wait, and have not been recalled.
  std::set<WorkerId> overloaded_;
  std::size_t free_workers_ = 0;
  std::size_t recalling_workers_ = 0;
};

/// Rounds up, and stays clear of overflow.
Duration to_duration(Seconds seconds);

}  // namespace callsign::driver
