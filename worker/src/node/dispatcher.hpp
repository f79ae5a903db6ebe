#pragma once

#include "estimate.hpp"
#include "link/records.hpp"
#include "wire/messages.hpp"

#include <list>
#include <map>
#include <optional>
#include <unordered_map>
#include <vector>

namespace callsign::worker {

enum class DriverId : std::uint64_t {};
enum class ExecutorId : std::uint64_t {};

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
    virtual bool start(ExecutorId executor) = 0;
    /// Empty if the ring has no room. `ahead` says that the executor has other orders.
    virtual std::optional<Ticket> assign(ExecutorId executor, const wire::Call& call,
                                         bool ahead) = 0;
    /// Returns false if the order has started.
    virtual bool revoke(ExecutorId executor, Ticket ticket) = 0;
    virtual void flag_cancelled(ExecutorId executor, Ticket ticket) = 0;
    virtual void confirm_checkpoint(ExecutorId executor) = 0;
    /// What the executor has taken on since that order's function began.
    virtual std::uint64_t memory_bytes(ExecutorId executor, Ticket ticket) = 0;
    /// `executor_exited` follows.
    virtual void kill(ExecutorId executor) = 0;
  };

  struct Settings {
    std::string host;
    wire::Capacity capacity;
    /// How many calls an executor serves before it is replaced; 0 for any number.
    std::uint64_t max_calls = 0;
  };

  /// Starts the first executor.
  Dispatcher(Settings settings, Effects& effects);

  /// Gives the time of the events that follow.
  void advance(Time now);
  /// The functions' names, in the catalog's order. Comes before any driver.
  void set_functions(const std::vector<std::string>& names);

  void driver_joined(DriverId id);
  void driver_left(DriverId id);
  /// Throws BadMessage if the driver breaks the protocol.
  void receive(DriverId id, wire::Message&& message);

  /// Throws BadMessage if the executor has no task to report on.
  void executor_reported(ExecutorId id, const Report& report, wire::Payload payload);
  /// `how` completes "its process ...". Its last reports must have been given first.
  void executor_exited(ExecutorId id, const std::string& how);

  /// Returns what has not started. What still runs after `grace` is killed and returned too.
  void drain(Duration grace);
  /// Call every bounds::tick.
  void tick();
  void dispatch();

  wire::Load load_for(DriverId id) const;
  bool draining() const { return drain_deadline_.has_value(); }
  Time drain_deadline() const { return drain_deadline_.value_or(Time::max()); }
  bool idle() const { return calls_ == 0; }
  /// Executors keep dying before they run anything, so starting more is pointless.
  bool cannot_load() const { return load_failures_ >= bounds::max_load_failures; }

 private:
  struct Driver;
  struct Executor;

  /// Why the worker is ending a task early.
  struct Stop {
    ErrorKind kind;
    std::string reason;
    Time kill_at;
  };

  struct Job {
    wire::Call call;
    Driver* driver;
    Executor* executor = nullptr;
    Ticket ticket = 0;
    Duration expected{0};
    std::optional<Stop> stop{};
  };
  using Jobs = std::list<Job>;

  struct Driver {
    DriverId id;
    Jobs queue{};
    std::unordered_map<wire::TaskId, Jobs::iterator> jobs{};
    std::uint64_t payload_bytes = 0;
    std::uint64_t wanted_cpus = 0;
    std::uint32_t held_cpus = 0;
    /// CPU-seconds used, which is what fair shares are counted in.
    double usage = 0;
    bool gone = false;
    wire::Load told{};
    Time told_at{};
  };

  /// All of an executor's jobs have one driver and one number of CPUs, which it holds for them.
  struct Executor {
    ExecutorId id;
    Time started_at;
    Jobs jobs{};
    Duration expected{0};
    Time head_since{};
    std::uint64_t assigned = 0;
    bool ready = false;
    bool has_run = false;
    bool dying = false;
  };

  struct Function {
    std::string name;
    DurationEstimate estimate{};
  };

  void accept(Driver& driver, wire::Call&& call);
  std::optional<Jobs::iterator> find(Driver& driver, const wire::Attempt& attempt) const;
  void recall(Driver& driver, const wire::Attempt& attempt);
  void cancel(Jobs::iterator job);

  Driver* most_deserving();
  bool start_next(Driver& driver);
  void send_ahead(Driver& driver);
  bool rebalance();
  bool assign(Driver& driver, Executor& executor);
  bool start_executor();

  bool take_back(Jobs::iterator job);
  std::size_t take_back_newest(Executor& executor, std::size_t keep);
  void unassign(Jobs::iterator job);
  void finish(Jobs::iterator job, wire::Message&& answer);
  void stop(Job& job, ErrorKind kind, const std::string& reason, Duration grace);
  wire::Failure failure(const Job& job, ErrorKind kind, const std::string& what) const;
  void kill(Executor& executor);
  void supervise(Executor& executor);
  void tell_load(Driver& driver);

  Settings settings_;
  Effects& effects_;
  std::vector<Function> functions_;
  std::map<DriverId, Driver> drivers_;
  std::map<ExecutorId, Executor> executors_;
  std::vector<Executor*> idle_executors_;

  Time now_{};
  std::optional<Time> drain_deadline_;
  std::uint32_t free_cpus_;
  std::uint64_t wanted_cpus_ = 0;
  std::size_t calls_ = 0;
  std::size_t busy_executors_ = 0;
  std::uint64_t finished_ = 0;
  std::uint64_t executors_started_ = 0;
  Time next_start_at_{};
  int load_failures_ = 0;
  /// The least usage among drivers that have work here. None saves up credit by staying away.
  double usage_floor_ = 0;
};

}  // namespace callsign::worker
