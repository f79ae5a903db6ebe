// The rows of the dispatcher's tables.
#pragma once

#include "dispatch/dispatcher.hpp"
#include "estimate.hpp"
#include "os/recycling.hpp"
#include "tally.hpp"

#include <deque>

namespace callsign::worker::dispatch {

struct Driver;
struct Executor;
struct Job;
using Jobs = os::RecycledList<Job>;

struct Function {
  std::string name;
  Role role;
  /// It is no actor or stream, so it ends by itself, and other calls may be lined up behind it.
  bool is_plain;
  Tally* tally;
  DurationEstimate estimate{};
};

struct Image {
  enum class Phase { loading, current, retired };

  ImageId id;
  Phase phase = Phase::loading;
  std::vector<Function> functions{};
  std::vector<Executor*> idle{};
  std::size_t executors = 0;
  std::size_t jobs = 0;
  int load_failures = 0;

  bool broken() const { return load_failures >= bounds::max_load_failures; }
};

/// A build that a driver has been told of.
struct Grant {
  std::uint64_t first_function;
  std::vector<Image*> images;
};

/// Why the worker is ending a task early.
struct Stop {
  ErrorKind kind;
  std::string reason;
  Time kill_at;
  Time lingers_at{};
  /// What its driver was last told.
  std::optional<wire::Lingering> told{};
};

/// The place of one rank of a gang.
struct Reservation {
  /// An older gang may take a place that is `held`, but not one that is `committed`.
  enum class Phase { waiting, held, committed, launched };

  Phase phase = Phase::waiting;
  /// Set from when it is held until an executor has it.
  std::optional<ExecutorResources> allotted{};
  Time renewed_at{};
};

/// What a job that makes calls of its own has done. An actor has it for all its methods.
struct Parenthood {
  std::uint64_t replies = 0;
  /// Once it has waited, it no longer counts against its driver's credit.
  bool has_waited = false;
  /// While it waits: the CPUs that it has lent out.
  std::optional<ExecutorResources> lent{};
};

/// A call that the worker has accepted, and not yet answered.
struct Job {
  Job(wire::Call&& given, Driver& from, Image& in, Executor* its_host, Time now)
      : call(std::move(given)), driver(&from), image(&in), host(its_host), arrived(now) {}

  wire::Call call;  ///< Its `function` is an index into the image.
  Driver* driver;
  Image* image;
  /// For a method, the executor of its actor.
  Executor* host;
  Time arrived;
  Executor* executor = nullptr;
  Dispatcher::Ticket ticket = 0;
  Duration expected{0};
  /// For a run: when its last row was seen to end.
  Time row_since{};
  std::optional<Stop> stop{};
  /// Set once its driver has suspended it.
  Time save_by = Time::max();
  bool is_living_actor = false;
  /// For a stream. It counts as paused once it has stood still with items unread.
  std::uint64_t untaken_items = 0;
  Time item_moved_at{};
  bool is_paused = false;
  /// As its driver has said in a wire::Stalled.
  bool is_stalled = false;
  /// Its part of its driver's `payload_bytes`.
  std::uint64_t credit_bytes = 0;
  /// What ResourceAccounts counts it as holding for as long as some program chooses.
  std::unique_ptr<ExecutorResources> lasting{};
  std::unique_ptr<Reservation> reservation{};
  std::unique_ptr<Parenthood> parenthood{};

  bool is_waiting() const { return parenthood && parenthood->lent; }
  bool is_in(Reservation::Phase phase) const { return reservation && reservation->phase == phase; }
  /// The CPUs and GPUs that it holds.
  ExecutorResources held(const ExecutorResources& allotted) const {
    return {call.cpus, allotted.gpus, allotted.gpu_share, call.cpu_share};
  }
  Function& function() const { return image->functions[call.function]; }
  Duration estimate() const { return function().estimate.get() * std::max(call.rows, 1U); }
  /// The queue that it waits in while no executor has it.
  Jobs& queue() const;
};

struct Driver {
  DriverId id;
  std::string name;
  bool wants_timings;
  std::deque<Grant> grants{};  ///< The last is its current one.
  std::uint64_t functions = 0;
  Jobs queue{};
  /// Its gangs' ranks that have their places, and no executor.
  Jobs reserved{};
  os::RecycledMap<wire::TaskId, Jobs::iterator> jobs{};
  /// How many of those have waited for children.
  std::size_t parents = 0;
  std::uint64_t payload_bytes = 0;
  std::uint64_t wanted_cpus = 0;
  Resources wanted_resources{};
  std::uint32_t held_cpus = 0;
  /// CPU-seconds used, which is what fair shares are counted in.
  double usage = 0;
  bool gone = false;
  wire::Load told{};
  Time told_at{};

  std::optional<Jobs::iterator> find(const wire::Attempt& attempt) const;
  /// Turns the call's index into one within its image. Null if the driver has lost that build.
  Image* locate(wire::Call& call) const;
};

/// An executor's jobs all have the same driver and needs, and it holds those resources for them. If
/// it hosts an actor, it holds the constructor's, and its jobs are the actor's calls, one at a
/// time.
struct Executor {
  ExecutorId id;
  Image* image;
  ExecutorResources allotted;
  Time started_at;
  Jobs jobs{};
  /// The constructor's job, once it has run, and the calls that wait their turn.
  Jobs actor{};
  Jobs calls{};
  Duration expected{0};
  Time head_since{};
  std::uint64_t assigned = 0;
  /// The CPUs that its lingering job has given up.
  std::uint32_t freed_cpus = 0;
  /// How many replies it has been sent, for all its tasks.
  std::uint64_t replies = 0;
  /// It exits when its job leaves it.
  bool is_single_use = false;
  bool ready = false;
  bool has_run = false;
  bool dying = false;
};

inline Jobs& Job::queue() const {
  if (host != nullptr) {
    return host->calls;
  }
  return reservation && !is_in(Reservation::Phase::waiting) ? driver->reserved : driver->queue;
}

}  // namespace callsign::worker::dispatch
