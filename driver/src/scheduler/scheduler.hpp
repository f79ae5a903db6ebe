#pragma once

#include "estimate.hpp"
#include "os/recycling.hpp"
#include "recent_variants.hpp"
#include "scheduler/objects.hpp"
#include "scheduler/tracer.hpp"
#include "waits.hpp"

#include <map>
#include <set>
#include <unordered_map>

namespace callsign::driver {

/// A driver's tasks: where each goes, when it is taken back or tried again, and how it settles.
///
/// A state machine with no I/O, clock or thread. Its owner feeds it events, calls `dispatch` after
/// each batch of them, and carries out its Effects, which must not call back in.
class Scheduler {
 public:
  class Effects : public Objects::Effects {
   public:
    /// Each task gets exactly one call of this or of `fail`. A stored result has no value.
    virtual void succeed(const Receipt& receipt, WorkerId worker, wire::Result&& result) = 0;
    /// Each item of a stream, once. `item_taken` makes room for more.
    virtual void item(const Receipt& receipt, wire::Payload value) = 0;
    virtual void reported(const Receipt& receipt, wire::Payload metrics) = 0;
    virtual void notice(const std::string& text) = 0;
  };

  /// `identity` is part of its results' names, so no other driver may have the same.
  Scheduler(const DriverOptions& options, std::uint64_t identity, Effects& effects,
            Tracer* tracer = nullptr);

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
  /// The variant is no part of the request, since only its lane need keep it.
  void submit(TaskRequest&& request, wire::VariantName variant = {});
  void submit_trial(TaskRequest&& request, wire::VariantName variant, TrialOrder&& order);
  void acknowledge(const wire::Attempt& attempt);
  void cancel(wire::TaskId task);
  /// Lets a running task save and end. It is cancelled if it has no result by then.
  void suspend(wire::TaskId task);
  void item_taken(wire::TaskId task);
  /// The actor ends once the calls that it has been given are done.
  void release_actor(wire::TaskId constructor);
  /// For a driver that is closing. Ends what waits for the program, and so would never end: the
  /// streams, and actors that are in other tasks' way. Returns whether any work is left.
  bool wind_down();
  /// Fails every task as Cancelled.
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

  /// How many, like the last that joined, the tasks that run or could run would fill.
  std::uint64_t wanted_workers() const;
  struct Room {
    std::uint64_t workers = 0;
    /// How many such tasks they could run at once, if they had nothing else.
    std::uint64_t slots = 0;
  };
  Room room_for(const PinnedFunction& function, const TaskOptions& options) const;
  /// While that is so, tasks wait without limit for the first worker.
  void expect_workers(bool expected) { expects_workers_ = expected; }

  /// The tasks that no worker has yet.
  Waits waits();
  /// Where it has been sent, if it has.
  std::optional<WorkerId> worker_of(wire::TaskId task) const;
  const Roster& roster() const { return roster_; }
  Objects& objects() { return objects_; }
  /// These include settled tasks that a worker has yet to answer.
  bool has_tasks() const { return !tasks_.empty(); }
  bool holds_nothing() const { return tasks_.empty() && actors_.empty() && objects_.size() == 0; }

 private:
  struct Lane;
  struct Worker;

  /// Most tasks have no inputs and no items, so these are kept apart.
  struct Extras {
    std::size_t unresolved = 0;
    /// Once all are resolved: the inputs as a Call has them.
    wire::Payload inputs{};
    std::vector<wire::ObjectName> stored{};
    /// The worker that its inputs are being brought to.
    Worker* staging_at = nullptr;
    bool was_recalled = false;
    bool recomputes = false;
    std::unique_ptr<TrialOrder> trial{};
    /// Of a program: the checkpoint that its next update adds to.
    std::shared_ptr<const files::FolderCheckpoint> folder{};

    /// A method's checkpoint becomes its actor's when the call ends. Otherwise a call that is run
    /// again would find its own work done.
    wire::Payload uncommitted{};

    /// An attempt yields again what came after the last checkpoint. That is compared and skipped.
    struct Items {
      std::uint64_t count = 0;
      std::uint64_t hash = 0;
    };
    Items given{};
    Items of_attempt{};
    Items at_checkpoint{};
  };

  struct Task {
    /// A parked one waits for inputs, or for its turn at an actor.
    enum class Phase : std::uint8_t { parked, queued, sent, recalled, running };

    Task(TaskRequest&& given, Lane& its_lane) : request(std::move(given)), lane(&its_lane) {}

    TaskRequest request;
    Lane* lane;
    Worker* worker = nullptr;
    std::unique_ptr<Extras> extras{};
    wire::Payload checkpoint{};
    std::uint64_t sent_bytes = 0;
    /// Its part of its worker's `backlog`.
    Duration expected{0};
    /// When it was last queued or sent.
    Time since{};
    std::uint32_t attempt = 0;
    int failures = 0;
    Phase phase = Phase::queued;
    bool settled = false;
    bool is_suspended = false;
    /// It was sent to wait behind our other tasks, so it may not have started.
    bool went_ahead = false;
    /// It went ahead to a worker that was then lost.
    bool was_stranded = false;
    /// As its worker has said in a wire::Lingering.
    bool lingers = false;
    bool freed_cpus = false;
    bool noticed = false;

    std::uint32_t cpus() const { return freed_cpus ? 0 : lane->cpus; }
    /// A driver can't tell whether a task had started when its worker was lost. So one goes ahead
    /// only if it can be run again for free: not with no retries, and only once.
    bool may_go_ahead() const { return request.options.retries > 0 && !was_stranded; }
    Role role() const { return request.function->role; }
    const std::string& name() const { return request.function->signature.name; }
    const TrialOrder* trial() const { return extras ? extras->trial.get() : nullptr; }
    std::span<const wire::ObjectName> stored() const;
    std::uint64_t payload_bytes() const;
  };
  using Tasks = os::RecycledList<Task>;

  /// Orders a pool's workers, best first: those with a CPU for us, then by the work ahead.
  struct Rank {
    /// The last is for a worker of which our own tasks have all of some resource.
    enum class Room : std::uint8_t { open, ahead_only, none, spent };

    /// Only `rerank` changes these, and it then moves the rank if it is out of order.
    mutable Room room;
    mutable std::int64_t load;
    WorkerId id;
    Worker* worker;

    friend bool operator<(const Rank& a, const Rank& b) {
      return std::tie(a.room, a.load, a.id) < std::tie(b.room, b.load, b.id);
    }
  };

  struct Pool {
    PoolId id;
    std::set<Rank> ranks{};
    /// For each kind that some task has asked for: the same workers, by how much of it is free.
    std::map<std::string, std::set<Rank>> ranks_by_resource{};
    std::uint64_t blocked_in_pass = 0;
    /// What older tasks were waiting for in the pass given.
    Resources awaited{};
    std::uint64_t awaited_in_pass = 0;
  };

  struct Worker {
    WorkerId id;
    std::string name;
    std::string host;
    wire::Capacity capacity;
    wire::Load load;
    Pool* pool = nullptr;  ///< Null once it drains.
    std::set<Rank>::iterator rank{};
    std::map<std::string, std::set<Rank>::iterator> resource_ranks{};
    Tasks tasks{};
    std::uint64_t bytes = 0;
    std::int64_t cpus = 0;
    std::int64_t recalled_cpus = 0;
    /// Our tasks' work, each counted up to the horizon.
    Duration expected{0};
    /// Tasks whose inputs are on their way. They hold no CPU yet.
    std::set<wire::TaskId> staging{};
    std::int64_t staging_cpus = 0;
    /// These count staging tasks too.
    Duration backlog{0};
    Resources resources{};
    std::int64_t actors_cpus = 0;
    Resources actors_resources{};
    /// Actors whose next call waits for credit here.
    std::set<wire::TaskId> stalled_actors{};
    RecentVariants variants{};
    bool counted_free = false;
    bool counted_overloaded = false;

    /// CPUs asked of it beyond those that it has. Below zero, some are free.
    std::int64_t excess() const { return cpus + load.others_cpus - capacity.cpus; }
    bool admits(const Task& task) const {
      return capacity.admits(tasks.size(), bytes, task.payload_bytes());
    }
    bool has_free_cpus(const Lane& lane) const { return excess() + staging_cpus + lane.cpus <= 0; }
    /// Whether our own tasks leave enough for it to start at once.
    bool has_room_to_start(const Lane& lane) const;
    bool lacks_variant(const Lane& lane) const {
      return lane.variant != wire::VariantName::none && !variants.contains(lane.variant);
    }
    /// By what it has reported, and also by our own actors that are yet to start.
    bool fits_beside_reported_actors(const Lane& lane) const;
    bool fits_beside_actors(const Lane& lane) const;
    /// Whether our own tasks leave some of each, and whether all drivers' leave enough.
    bool has_some_of(const Resources& wanted) const;
    bool has_all_of(const Resources& wanted) const;
  };

  /// The waiting tasks of one function with the same needs, and of a kernel, the same variant.
  struct Lane {
    struct Route {
      Pool* pool;
      std::uint32_t function;
      std::shared_ptr<const Roster::Offers> build;
    };

    const PinnedFunction* function;
    std::uint32_t cpus;
    Resources resources;
    wire::VariantName variant;
    /// By host: the task that is getting the variant there, or no task once it has.
    std::map<std::string, wire::TaskId> pioneers{};
    Tasks queue{};
    std::size_t tasks = 0;
    std::vector<Route> routes{};
    DurationEstimate estimate{};
    Time unserved_since{};
    bool explained = false;
    /// Its key in `waiting_lanes_`: the task that was first in its queue when that was last set.
    std::optional<wire::TaskId> listed{};
    /// Workers that could run it, which a slow search has found; and the last that it looked at.
    std::vector<WorkerId> hints{};
    WorkerId searched_to{};
    std::uint64_t blocked_in_pass = 0;

    const Route* route_to(const Worker& worker) const;
  };

  /// Its constructor's task stays at its worker for as long as it lives, and is retried to restart
  /// it.
  struct Actor {
    std::shared_ptr<const Roster::Offers> build{};
    std::set<wire::TaskId> unsent{};
    std::size_t sent = 0;
    /// Those of `sent` that went to an earlier life. They must come back before any goes out.
    std::size_t stale = 0;
    bool alive = false;
    bool released = false;
  };

  Lane& lane_for(const TaskRequest& request, wire::VariantName variant);
  void route(Lane& lane);
  void join_pool(Worker& worker, PoolId id);
  void leave_pool(Worker& worker);
  void on_reloaded(Worker& worker, const wire::Payload& catalog);
  void on_draining(Worker& worker);
  void on_load(Worker& worker, wire::Load&& load);

  // scheduler_tasks.cpp
  Tasks::iterator enroll(TaskRequest&& request, wire::VariantName variant = {});
  std::optional<Tasks::iterator> find(const Worker& worker, const wire::Attempt& attempt);
  void on_answer(Tasks::iterator task, wire::Result&& result);
  void on_answer(Tasks::iterator task, wire::Failure&& failure);
  void on_answer(Tasks::iterator task, wire::Returned&& returned);
  void on_answer(Tasks::iterator task, wire::Kept&& kept);
  void on_answer(Tasks::iterator task, wire::Lingering&& lingering);
  void on_answer(Tasks::iterator task, wire::Checkpoint&& checkpoint);
  void on_answer(Tasks::iterator task, wire::Item&& item);
  void on_answer(Tasks::iterator task, wire::Started&& started);
  void on_answer(Tasks::iterator task, wire::Metrics&& metrics);
  void on_answer(Tasks::iterator task, wire::Output&& output);
  void on_answer(Tasks::iterator task, wire::Timing&& timing);
  static wire::Payload update_folder(Task& task, const wire::Payload& update);
  void commit_checkpoint(Task& method);
  void refuse_replay(Tasks::iterator task);
  bool refuse_if_too_large(Tasks::iterator task, const wire::Payload& payload, const char* what);
  void retry_or_fail(Tasks::iterator task, ErrorKind kind, const std::string& message);
  void give_up(Tasks::iterator task, ErrorKind kind, const std::string& message,
               std::shared_ptr<const Cause> first_cause = nullptr);
  void fail(Tasks::iterator task, ErrorKind kind, const std::string& message);
  bool settle(Task& task);
  bool settle_as_failed(Task& task, ErrorKind kind, const std::string& message,
                        std::shared_ptr<const Cause> first_cause = nullptr);
  void requeue(Tasks::iterator task);
  void move_to(Tasks::iterator task, Task::Phase phase);
  void forget(Tasks::iterator task);
  Tasks& list_of(const Task& task);
  void release(Task& task);
  void uncharge(Task& task, Worker& worker);
  void set_phase(Task& task, Task::Phase phase);
  wire::ObjectName output_of(const Task& task) const;

  // scheduler_waits.cpp
  void expire_unserved(Lane& lane);
  void explain_if_actors_block(Lane& lane);
  bool actors_block(const Lane& lane);
  std::string awaited_by(const Lane& lane);
  std::string awaited_by(const Task& parked) const;

  // scheduler_inputs.cpp
  void await_inputs(Tasks::iterator task);
  void wake_dependents(Outcome& outcome);
  bool follow_up();
  void reconsider(Tasks::iterator task);
  bool gather_inputs(Tasks::iterator task);
  bool inputs_ready(Tasks::iterator task, const Worker* at);
  void stage(Tasks::iterator task, Worker& worker);
  void unstage(Task& task);

  // scheduler_actors.cpp
  void serve_actor(wire::TaskId id);
  bool send_method(Tasks::iterator task, Worker& worker, const Actor& actor);
  void actor_left(const Task& task, bool call_came_back);

  // scheduler_variants.cpp
  void on_answer(Tasks::iterator task, wire::Prepared&& prepared);
  void note_variant(Worker& worker, wire::VariantName variant);
  void forget_variant(const Worker& worker, wire::VariantName variant);
  static bool awaits_compile(const Task& task, const Worker& worker);
  Worker& worker_with_variant(const Task& task, Worker& best);

  // scheduler_ranks.cpp
  void rerank(Worker& worker);
  static void rank_by_resources(Worker& worker);
  static void rank_by_resource(Pool& pool, const std::string& kind);
  static void unrank(Worker& worker);
  Worker* best_worker(const Task& task, bool* passed_over = nullptr);
  bool has_room_beside_actors(const Pool& pool, const Lane& lane);
  template <class Test>
  bool any_of_best(const Pool& pool, const Lane& lane, const Test& suffices);
  void search_further(Lane& lane);
  Duration longest_search() const;

  // scheduler_placing.cpp
  void dispatch(std::size_t most_blocked);
  void place_from_lanes(std::size_t most_blocked);
  void relist(Lane& lane);
  void place_next(Lane& lane);
  void block(Lane& lane, bool with_pools);
  bool can_take(const Task& task, const Worker& worker) const;
  Worker& nearer_worker(const Task& task, Worker& best);
  Duration time_to_move(const Task& task, const Worker& worker) const;
  void book(Task& task, Worker& worker);
  void unbook(Task& task, Worker& worker);
  void send(Tasks::iterator task, Worker& worker, const Lane::Route& route);
  void rebalance(bool thorough);
  bool recall_from(Worker& worker, std::size_t vain_looks);
  void recall(Task& task);

  /// Each CPU is sent this much expected work ahead, which hides the round trip. A longer task is
  /// bound only when a CPU is free for it.
  static constexpr Duration horizon = std::chrono::milliseconds(5);

  Duration wait_for_worker_;
  std::uint64_t identity_;
  Effects& effects_;
  Tracer* tracer_;
  Roster roster_;
  Objects objects_;
  Time now_{};
  std::string last_loss_;
  wire::Capacity last_capacity_;
  bool expects_workers_ = false;

  os::RecycledMap<wire::TaskId, Tasks::iterator> tasks_;
  std::set<std::pair<Time, wire::TaskId>> deadlines_;
  using LaneKey = std::tuple<const PinnedFunction*, std::uint32_t, Resources, wire::VariantName>;
  std::map<LaneKey, Lane, std::less<>> lanes_;
  std::set<std::pair<wire::TaskId, Lane*>> waiting_lanes_;
  std::uint64_t pass_ = 0;

  Tasks parked_;
  /// Each parked task that waits for an object, or for its copy at a worker, is listed under one.
  std::map<Objects::Change, std::set<wire::TaskId>> waiters_;
  std::unordered_map<wire::TaskId, Actor> actors_;
  /// Work lists, so that a long chain of tasks needs no deep stack.
  std::deque<wire::TaskId> to_reconsider_;
  std::set<wire::TaskId> actors_to_serve_;

  std::unordered_map<WorkerId, Worker> workers_;
  std::set<WorkerId> worker_ids_;
  std::map<PoolId, Pool> pools_;
  std::set<std::pair<wire::VariantName, WorkerId>> variant_holders_;
  /// Workers where tasks of ours wait, and have not been recalled.
  std::set<WorkerId> overloaded_;
  /// The last that a quick look reached, and a thorough one.
  std::array<WorkerId, 2> last_overloaded_{};
  /// What the tasks that are at workers, or on their way, need in all.
  std::uint64_t booked_cpus_ = 0;
  Resources booked_resources_;
  std::size_t free_workers_ = 0;
  std::size_t recalling_workers_ = 0;
};

}  // namespace callsign::driver
