// The rows of the scheduler's tables.
#pragma once

#include "estimate.hpp"
#include "family_records.hpp"
#include "os/recycling.hpp"
#include "recent_variants.hpp"
#include "schedule/request.hpp"

#include <algorithm>
#include <map>
#include <set>

namespace callsign::driver::schedule {

struct ReadyQueue;
struct Worker;

/// Each CPU is sent this much expected work ahead, which hides the round trip. A longer task is
/// bound only when a CPU is free for it.
inline constexpr Duration horizon = std::chrono::milliseconds(5);

inline constexpr std::uint32_t most_steady_rows = 32768;

/// The part of a task that most tasks don't need, since they have no inputs and no items.
struct TaskExtras {
  /// How many of its inputs are results of tasks that have not ended.
  std::size_t unresolved = 0;
  /// Once all are resolved: the inputs as a Call has them.
  wire::Payload inputs{};
  std::vector<wire::ObjectName> stored{};
  /// The worker that its inputs are being brought to.
  Worker* staging_at = nullptr;
  bool was_recalled = false;
  wire::Payload checkpoint{};
  /// What its last attempt raised, as in wire::Failure.
  std::string exception{};
  /// It runs to make a lost result again.
  bool recomputes = false;
  std::shared_ptr<TaskListener> listener{};
  std::unique_ptr<CachedCall> cached{};
  /// It only has a worker digest files, for a cached call.
  bool is_probe = false;
  /// For a program: the checkpoint that its next update adds to.
  std::shared_ptr<const files::FolderCheckpoint> folder{};

  /// A method's checkpoint becomes its actor's when the call ends. Otherwise a call that is run
  /// again would find its own work done.
  wire::Payload uncommitted{};

  /// A new attempt yields again the items that came after the last checkpoint. Those are compared
  /// with what the program was given, and skipped.
  struct Items {
    std::uint64_t count = 0;
    std::uint64_t hash = 0;
  };
  Items given{};
  Items of_attempt{};
  Items at_checkpoint{};
};

/// A place in the order in which tasks leave the driver. A child takes the place of the task at the
/// top of its tree, and there the deepest go first, so that few parents wait at once.
struct Turn {
  int priority = 0;
  wire::TaskId root{};
  std::uint32_t depth = 0;
  wire::TaskId task{};

  friend bool operator==(const Turn&, const Turn&) = default;
  friend bool operator<(const Turn& a, const Turn& b) {
    return std::tie(b.priority, a.root, b.depth, a.task) <
           std::tie(a.priority, b.root, a.depth, b.task);
  }
};

struct Task {
  /// A parked task waits for its inputs, or for its actor's earlier calls.
  enum class Phase : std::uint8_t { parked, queued, sent, recalled, running };

  Task(TaskRequest&& given, ReadyQueue& its_queue) : request(std::move(given)), queue(&its_queue) {}

  TaskRequest request;
  /// It has one in every phase, since that says what it needs.
  ReadyQueue* queue;
  Worker* worker = nullptr;
  std::unique_ptr<TaskExtras> extras{};
  std::unique_ptr<Kin> kin{};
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
  /// It has waited for children in this attempt, and so takes none of its worker's credit.
  bool has_waited = false;
  /// It waits now, and has lent out its CPUs.
  bool is_waiting = false;
  /// A gang that goes before the children of older tasks.
  bool is_promoted = false;

  std::uint32_t rows() const { return request.rows.count; }
  /// How many of the rows that it began with have ended.
  std::uint32_t rows_done() const {
    const auto began_at =
        static_cast<std::uint64_t>(request.id) - static_cast<std::uint64_t>(request.root);
    return request.rows.first - (request.rows.group && request.root != wire::TaskId{}
                                     ? static_cast<std::uint32_t>(began_at)
                                     : 0);
  }
  /// How long it will probably take.
  Duration estimate() const;
  /// What it holds at its worker now.
  std::uint32_t cpus() const;
  std::uint32_t cpu_share() const;
  Turn turn() const;
  Kin& make_kin() { return *(kin ? kin : kin = std::make_unique<Kin>()); }
  bool is_rank() const { return kin && kin->rank; }
  /// Whether other tasks do its work now: its ranks, or the one whose future it has returned.
  bool has_delegated() const { return kin && (kin->gang || kin->forwarded); }
  wire::Attempt current() const { return {request.id, attempt}; }
  /// A driver can't tell whether a task had started when its worker was lost. So a task goes ahead
  /// only if it can be run again for free: not with no retries, and only once.
  bool may_go_ahead() const { return request.options.retries > 0 && !was_stranded; }
  Role role() const { return request.function->role; }
  const std::string& name() const { return request.function->signature.name; }
  bool yields() const { return request.function->signature.yields(); }
  bool recomputes() const { return extras && extras->recomputes; }
  CachedCall* cached() const { return extras ? extras->cached.get() : nullptr; }
  bool is_dormant() const {
    return cached() != nullptr && cached()->phase == CachedCall::Phase::dormant;
  }
  /// Where the functions that its children call are noted. May be null.
  std::shared_ptr<CalleeLog> callee_log() const {
    return cached() != nullptr ? cached()->log : (kin ? kin->callee_log : nullptr);
  }
  TaskListener* listener() const { return extras ? extras->listener.get() : nullptr; }
  TaskExtras& make_extras() { return *(extras ? extras : extras = std::make_unique<TaskExtras>()); }
  std::span<const wire::ObjectName> stored() const {
    return extras ? std::span(extras->stored) : std::span<const wire::ObjectName>();
  }
  std::uint64_t payload_bytes() const {
    return request.arguments.size() +
           (extras ? extras->checkpoint.size() + extras->inputs.size() : 0);
  }
  wire::Payload checkpoint() const { return extras ? extras->checkpoint : wire::Payload(); }
};

/// A task is in one list at a time: the parked tasks, its ready queue, or its worker's. It is
/// spliced between them, so its iterator stays valid.
using TaskList = os::RecycledList<Task>;
using TaskRef = TaskList::iterator;

/// Orders a group's workers, best first: those with a CPU for us, then by the work ahead.
struct Rank {
  /// `spent` is for a worker of which our own tasks have all of some resource.
  enum class Room : std::uint8_t { open, ahead_only, none, spent };

  /// Only WorkerTable changes these, and it then moves the rank if it is out of order.
  mutable Room room;
  mutable std::int64_t load;
  WorkerId id;
  Worker* worker;

  friend bool operator<(const Rank& a, const Rank& b) {
    return std::tie(a.room, a.load, a.id) < std::tie(b.room, b.load, b.id);
  }
};

/// The workers that have the same catalog and resources.
struct WorkerGroup {
  GroupId id;
  std::set<Rank> ranks{};
  /// For each kind that some task has asked for: the same workers, by how much of it is free.
  std::map<std::string, std::set<Rank>> ranks_by_resource{};
  /// Placement's marks: the last pass in which an older task waited for its CPUs, and the last in
  /// which older tasks waited for the `awaited` resources.
  std::uint64_t blocked_in_pass = 0;
  std::uint64_t awaited_in_pass = 0;
  Resources awaited{};
};

/// The tasks of one function that have the same needs, priority and depth and, for a kernel, the
/// same variant.
struct ReadyQueue {
  struct Route {
    WorkerGroup* group;
    /// The function's index in the group's catalogs.
    std::uint32_t function;
    std::shared_ptr<const FunctionDirectory::Offers> build;
  };

  const PinnedFunction* function;
  std::uint32_t cpus;
  Resources resources;
  wire::VariantName variant;
  std::uint32_t cpu_share = 0;
  /// For gangs, whose ranks each have the needs above.
  std::uint32_t ranks = 0;
  std::uint32_t depth = 0;
  /// One of its tasks has waited for children, so none is sent ahead.
  bool has_parents = false;
  /// Maps each host to the task that is compiling this variant there. Zero means that it is
  /// compiled.
  std::map<std::string, wire::TaskId> compiling_tasks{};
  /// Those that wait only for a worker.
  TaskList ready{};
  /// How many tasks, in any phase, point to this queue.
  std::size_t users = 0;
  std::vector<Route> routes{};
  /// For one call.
  DurationEstimate estimate{};
  /// Some task of it has stood for several rows.
  bool has_runs = false;
  /// Rises with each row that succeeds, and halves when a worker hands rows back.
  std::uint32_t steady_rows = most_steady_rows;
  /// When it last had a route.
  Time unserved_since{};
  /// The user has been told why it waits.
  bool explained = false;
  /// Its key among the waiting queues: the turn of the task that was first when that was last set.
  std::optional<Turn> listed{};
  /// Workers that could run it, which a slow search has found; and the last that it looked at.
  std::vector<WorkerId> hints{};
  WorkerId searched_to{};
  std::uint64_t blocked_in_pass = 0;

  std::int64_t cpu_thousandths() const { return std::int64_t{cpus} * whole_unit + cpu_share; }
  /// Counts each row of those that are ready.
  std::size_t ready_calls() const;
  void count_steady_rows(std::uint32_t rows) {
    steady_rows = std::min(steady_rows + rows, most_steady_rows);
  }
  /// As "2 CPUs, 1 GPU".
  std::string needs() const;
  /// Null if the worker can't run these tasks.
  const Route* route_to(const Worker& worker) const;
};

struct Worker {
  WorkerId id;
  /// Its own id, " on ", and its host.
  std::string name;
  std::shared_ptr<const std::string> own_id;
  std::string host;
  wire::Capacity capacity;
  wire::Load load;
  /// Null once it drains.
  WorkerGroup* group = nullptr;
  std::set<Rank>::iterator rank{};
  std::map<std::string, std::set<Rank>::iterator> resource_ranks{};

  /// The tasks that we have sent there, and what they take.
  TaskList tasks{};
  std::uint64_t bytes = 0;
  std::int64_t cpus = 0;
  std::int64_t recalled_cpus = 0;
  /// Those of them that have waited for children: in all, and for each function and depth.
  std::size_t parent_count = 0;
  std::map<std::pair<const PinnedFunction*, std::uint32_t>, std::uint32_t> parents{};
  /// Their work, with each task counted up to the horizon.
  Duration expected{0};
  /// Tasks whose inputs are on their way. They hold no CPU yet.
  std::set<wire::TaskId> staging{};
  std::int64_t staging_cpus = 0;
  /// These count staging tasks too.
  Duration backlog{0};
  Resources resources{};
  std::int64_t actors_cpus = 0;
  Resources actors_resources{};
  /// The thousandths of a CPU that waiting actors have lent out, by their depth.
  std::map<std::uint32_t, std::int64_t> lent_by_actors{};
  /// The actors that hold less than a CPU, and their thousandths. `cpus` has those, rounded up.
  std::size_t light_actors = 0;
  std::int64_t cpu_shares = 0;
  /// Actors whose next call waits for credit here.
  std::set<wire::TaskId> stalled_actors{};
  RecentVariants variants{};
  /// Its connection has gone, and its tasks are being taken off it.
  bool is_lost = false;
  bool counted_free = false;
  bool counted_overloaded = false;

  /// CPUs asked of it beyond those that it has. Below zero, some are free.
  std::int64_t excess() const { return cpus + load.others_cpus - capacity.cpus; }
  bool admits(const Task& task) const {
    return capacity.admits(calls(), bytes, task.payload_bytes());
  }
  /// Those that count against our credit.
  std::size_t calls() const { return tasks.size() - parent_count; }
  /// How many more CPUs one of the queue's tasks would take.
  std::int64_t cpus_for(const ReadyQueue& queue) const {
    return queue.cpus + cpus_for_shares(cpu_shares + queue.cpu_share) - cpus_for_shares(cpu_shares);
  }
  bool has_too_many_parents(const ReadyQueue& queue,
                            std::uint32_t most_per_cpu = bounds::max_parents_per_cpu) const;
  bool has_free_cpus(const ReadyQueue& queue) const {
    return excess() + staging_cpus + queue.cpus <= 0;
  }
  bool lacks_variant(const ReadyQueue& queue) const {
    return queue.variant != wire::VariantName::none && !variants.contains(queue.variant);
  }
  /// Whether our own tasks leave enough for one of the queue's to start at once.
  bool has_room_to_start(const ReadyQueue& queue) const;
  /// The first goes by what the worker has reported. The second also counts our own actors that are
  /// yet to start.
  bool fits_beside_reported_actors(const ReadyQueue& queue) const;
  bool fits_beside_actors(const ReadyQueue& queue) const;
  /// How many of the queue's tasks, or ranks, fit beside what is held.
  std::uint64_t room_beside(const ReadyQueue& queue, std::int64_t held_cpus,
                            std::int64_t held_shares, const Resources& held) const;
  std::uint64_t room_beside_actors(const ReadyQueue& queue) const;
  /// Whether our own tasks leave some of each kind.
  bool has_some_of(const Resources& wanted) const;
  /// Whether all drivers' tasks leave enough of each kind.
  bool has_all_of(const Resources& wanted) const;
  /// Whether our tasks and other drivers' together ask for more than it has.
  bool is_short_of_resources() const;
};

inline Duration Task::estimate() const { return queue->estimate.get() * rows(); }
inline std::uint32_t Task::cpus() const { return freed_cpus || is_waiting ? 0 : queue->cpus; }
inline std::uint32_t Task::cpu_share() const { return is_waiting ? 0 : queue->cpu_share; }

inline Turn Task::turn() const {
  const wire::TaskId root = request.root != wire::TaskId{} ? request.root : request.id;
  return {request.options.priority.value_or(0), is_promoted ? wire::TaskId{} : root, request.depth,
          request.id};
}

template <class Test>
bool all_amounts(const Resources& resources, const Test& test) {
  return resources.empty() || std::ranges::all_of(resources, [&](const auto& entry) {
           return test(entry.first, entry.second);
         });
}

}  // namespace callsign::driver::schedule
