#pragma once

#include "estimate.hpp"
#include "link/records.hpp"
#include "node/ledger.hpp"
#include "os/recycling.hpp"
#include "recent_variants.hpp"
#include "signature/catalog.hpp"
#include "store/store.hpp"
#include "tally.hpp"
#include "waits.hpp"

#include <deque>
#include <map>
#include <optional>
#include <vector>

namespace callsign::worker {

/// A worker's queues: which call runs when, on which executor, and what its driver is told.
///
/// A state machine with no I/O, clock or thread. Its owner feeds it events, calls `dispatch` after
/// each batch of them, and carries out its Effects, which must not call back in.
class Dispatcher {
 public:
  /// Names an order in an executor's ring.
  using Ticket = std::uint64_t;

  class Effects {
   public:
    virtual ~Effects() = default;
    virtual void send(DriverId driver, wire::Message&& message) = 0;
    virtual std::uint64_t unsent_bytes(DriverId driver) = 0;

    /// Returns false if the host has no room for another process just now.
    virtual bool start(ExecutorId executor, ImageId image, const Outfit& outfit) = 0;
    /// Empty if the ring has no room. `ahead` says that the executor has other orders.
    virtual std::optional<Ticket> assign(ExecutorId executor, const wire::Call& call,
                                         std::span<const wire::Payload> stored, bool ahead) = 0;
    /// Returns false if the order has started.
    virtual bool revoke(ExecutorId executor, Ticket ticket) = 0;
    virtual void flag_cancelled(ExecutorId executor, Ticket ticket) = 0;
    virtual void flag_suspended(ExecutorId executor, Ticket ticket) = 0;
    /// Whether the order's task has asked if it is cancelled, and been told that it is.
    virtual bool has_noticed(ExecutorId executor, Ticket ticket) = 0;
    /// The end of what the running task has printed.
    virtual std::string recent_output(ExecutorId executor) = 0;
    virtual void confirm_checkpoint(ExecutorId executor) = 0;
    virtual void item_taken(ExecutorId executor, Ticket ticket) = 0;
    /// What the executor has taken on since that order's function began.
    virtual std::uint64_t memory_bytes(ExecutorId executor, Ticket ticket) = 0;
    /// Has an executor with no task exit as a program does. `executor_exited` follows.
    virtual void dismiss(ExecutorId executor) = 0;
    /// `executor_exited` follows.
    virtual void kill(ExecutorId executor) = 0;
    /// No executor of this image is left, and none will be started.
    virtual void forget(ImageId image) = 0;
  };

  struct Settings {
    std::string host;
    wire::Capacity capacity;
    /// How many calls an executor serves before it is replaced; 0 for any number.
    std::uint64_t max_calls = 0;
  };

  /// Each image's functions. In this order they make up the catalog.
  using Build = std::map<ImageId, Catalog>;

  Dispatcher(Settings settings, Effects& effects, Store& store);

  /// Gives the time of the events that follow.
  void advance(Time now);

  /// Starts the image's first executor, or returns false. `serve` or `discard_image` follows.
  bool add_image(ImageId id);
  void discard_image(ImageId id);
  /// Makes this the build that drivers get from now on. Comes before any driver.
  void serve(const Build& build);
  ImageId image_of(ExecutorId id) const { return executors_.at(id).image->id; }

  void driver_joined(DriverId id, const wire::Hello& hello = {});
  /// The driver is being told of the current build, whose functions follow those that it has.
  void driver_reloaded(DriverId id);
  void driver_left(DriverId id);
  /// Throws BadMessage if the driver breaks the protocol.
  void receive(DriverId id, wire::Message&& message);

  /// Throws BadMessage if the executor has no task to report on.
  void executor_reported(ExecutorId id, const Report& report, wire::Payload&& payload);
  /// `how` completes "its process ...". Its last reports must have been given first.
  void executor_exited(ExecutorId id, const std::string& how);

  /// Returns what has not started. What still runs after `grace` is killed and returned too.
  void drain(Duration grace);
  /// Call every bounds::tick.
  void tick();
  void dispatch();

  wire::Load load_for(DriverId id) const;
  /// What runs, what waits and why, and what has run, with the keys of docs/protocol.md.
  Dict survey() const;

  struct Owner {
    DriverId driver;
    /// As "mlp.train trial 3".
    std::string task;
  };
  /// Whose is what the executor prints now.
  std::optional<Owner> owner_of_output(ExecutorId id) const;

  const RecentVariants& variants() const { return variants_; }
  /// When it last had a call, be that an actor's.
  Time last_busy() const { return calls_ > 0 ? now_ : last_busy_; }
  bool draining() const { return drain_deadline_.has_value(); }
  Time drain_deadline() const { return drain_deadline_.value_or(Time::max()); }
  /// Until a drain's time is up, drivers get the chance to fetch their objects.
  bool idle() const { return calls_ == 0 && (store_.empty() || now_ >= drain_deadline()); }
  /// Executors keep dying before they run anything, so starting more is pointless.
  bool cannot_load() const { return cannot_load_; }

 private:
  struct Driver;
  struct Executor;

  struct Function {
    std::string name;
    Role role;
    /// It ends by itself, soon or late, so that others may be lined up behind it.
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
    Ticket ticket = 0;
    Duration expected{0};
    std::optional<Stop> stop{};
    /// Set once its driver has suspended it.
    Time save_by = Time::max();
    bool is_living_actor = false;
    /// Of a stream. One that has stood still with items unread counts as paused.
    std::uint64_t untaken_items = 0;
    Time item_moved_at{};
    bool is_paused = false;

    /// The CPUs and GPUs that it holds.
    Outfit held(const Outfit& outfit) const { return {call.cpus, outfit.gpus, outfit.gpu_share}; }
    Function& function() const { return image->functions[call.function]; }
  };
  using Jobs = os::RecycledList<Job>;

  struct Driver {
    DriverId id;
    std::string name;
    bool wants_timings;
    std::deque<Grant> grants{};  ///< The last is its current one.
    std::uint64_t functions = 0;
    Jobs queue{};
    os::RecycledMap<wire::TaskId, Jobs::iterator> jobs{};
    std::uint64_t payload_bytes = 0;
    std::uint64_t wanted_cpus = 0;
    Resources wanted_resources{};
    std::uint32_t held_cpus = 0;
    /// CPU-seconds used, which is what fair shares are counted in.
    double usage = 0;
    bool gone = false;
    wire::Load told{};
    Time told_at{};
  };

  /// All of an executor's jobs have one driver and the same needs, which it holds for them. With an
  /// actor it holds the constructor's, and its jobs are the actor's calls, one at a time.
  struct Executor {
    ExecutorId id;
    Image* image;
    Outfit outfit;
    Time started_at;
    Jobs jobs{};
    /// The constructor's job, once it has run, and the calls that wait their turn.
    Jobs actor{};
    Jobs calls{};
    Duration expected{0};
    Time head_since{};
    std::uint64_t assigned = 0;
    /// What its lingering job has given up.
    std::uint32_t freed_cpus = 0;
    bool ready = false;
    bool has_run = false;
    bool dying = false;
  };

  /// Turns the call's index into one within the image. Null if the driver has lost that build.
  static Image* locate(const Driver& driver, wire::Call& call);
  Executor* executor_for(Job& job, const Ledger& spare);
  void vacate_gpus(const Outfit& outfit);
  bool start_executor(Image& image, const Outfit& outfit);
  void count_load_failure(Image& image);
  void retire_images();
  void kill_idle(Image& image, Duration idle_for);

  Executor* host_of(Driver& driver, const wire::Call& call, const Image& image);
  void start_actor(Executor& executor);
  void serve_actors();
  void set_paused(Job& job, bool paused);
  void release_actor(Executor& executor);
  void end_actor(Executor& executor, const std::string& how, bool killed_by_us);

  void accept(Driver& driver, wire::Call&& call);
  void require_valid(const Driver& driver, const wire::Call& call) const;
  void pass_on(Job& job, Report::Kind kind, wire::Payload payload);
  void ended(Jobs::iterator job, const Report& report, wire::Payload&& payload);
  std::optional<Jobs::iterator> find(Driver& driver, const wire::Attempt& attempt) const;
  void recall(Driver& driver, const wire::Attempt& attempt);
  void cancel(Jobs::iterator job);
  void suspend(Jobs::iterator job);

  Driver* most_deserving(const std::vector<Driver*>& except = {});
  bool start_any(Driver& first);
  bool start(Jobs::iterator job, const Ledger& spare);
  void send_ahead(Driver& driver);
  bool rebalance();
  bool assign(Jobs::iterator job, Executor& executor);
  void free_resources(Executor& executor, const Job& job);

  bool take_back(Jobs::iterator job);
  std::size_t take_back_newest(Executor& executor, std::size_t keep);
  void unassign(Jobs::iterator job);
  static Jobs& queue_of(const Job& job);
  void finish(Jobs::iterator job, wire::Message&& answer);
  void forget(Jobs::iterator job);
  void return_all(Jobs& queue);
  void stop(Job& job, ErrorKind kind, const std::string& reason, Duration grace);
  wire::Failure failure(const Job& job, ErrorKind kind, const std::string& what) const;
  /// One that has no task gets the time to exit as a program does.
  void kill(Executor& executor);
  void supervise(Executor& executor);
  void linger(Job& job);
  void tell_load(Driver& driver);
  wire::Load load() const;

  // dispatcher_survey.cpp
  void count_run(const Job& job, Time started, const wire::RunFacts& run);
  void count_failure(const Job& job, const wire::Failure& failure);
  Dict describe_job(const Job& job, Time since) const;
  List running() const;
  List waiting() const;
  std::string awaited_by(const Job& job) const;

  Settings settings_;
  Effects& effects_;
  Store& store_;
  std::map<ImageId, Image> images_;
  std::map<DriverId, Driver> drivers_;
  std::map<ExecutorId, Executor> executors_;

  RecentVariants variants_;
  /// By name, so that they outlast a reload.
  std::map<std::string, Tally> tallies_;
  /// The latest, each with its time.
  std::deque<std::pair<Time, Dict>> failures_;

  Time now_{};
  Time last_busy_{};
  std::optional<Time> drain_deadline_;
  std::vector<Executor*> hosts_;  ///< Those with an actor.
  bool actors_changed_ = false;
  Ledger free_;
  /// What would be free if every task ended. Waiting for more than this is waiting for an actor,
  /// or a paused stream, which ends only if its driver sees to it.
  Ledger beside_actors_;
  std::uint64_t wanted_cpus_ = 0;
  Resources wanted_resources_;
  /// What lingering jobs have given up in all. It is at most what the worker has.
  std::uint32_t freed_cpus_ = 0;
  std::size_t calls_ = 0;
  std::size_t busy_executors_ = 0;
  std::uint64_t finished_ = 0;
  std::uint64_t executors_started_ = 0;
  Time next_start_at_{};
  bool cannot_load_ = false;
  /// The least usage among drivers that have work here. None saves up credit by staying away.
  double usage_floor_ = 0;
};

}  // namespace callsign::worker
