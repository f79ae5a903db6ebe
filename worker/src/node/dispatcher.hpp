#pragma once

#include "estimate.hpp"
#include "link/records.hpp"
#include "wire/messages.hpp"

#include <deque>
#include <list>
#include <map>
#include <optional>
#include <unordered_map>
#include <vector>

namespace callsign::worker {

enum class DriverId : std::uint64_t {};
enum class ExecutorId : std::uint64_t {};
/// An image is what an executor loads: the modules of one language, in one build.
enum class ImageId : std::uint64_t {};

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
    virtual bool start(ExecutorId executor, ImageId image) = 0;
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
    /// No executor of this image is left, and none will be started.
    virtual void forget(ImageId image) = 0;
  };

  struct Settings {
    std::string host;
    wire::Capacity capacity;
    /// How many calls an executor serves before it is replaced; 0 for any number.
    std::uint64_t max_calls = 0;
  };

  /// The names of each image's functions. In this order they make up the catalog.
  using Build = std::map<ImageId, std::vector<std::string>>;

  Dispatcher(Settings settings, Effects& effects);

  /// Gives the time of the events that follow.
  void advance(Time now);

  /// Starts the image's first executor, or returns false. `serve` or `discard_image` follows.
  bool add_image(ImageId id);
  void discard_image(ImageId id);
  /// Makes this the build that drivers get from now on. Comes before any driver.
  void serve(const Build& build);
  ImageId image_of(ExecutorId id) const { return executors_.at(id).image->id; }

  void driver_joined(DriverId id);
  /// The driver is being told of the current build, whose functions follow those that it has.
  void driver_reloaded(DriverId id);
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
  bool cannot_load() const { return cannot_load_; }

 private:
  struct Driver;
  struct Executor;

  struct Function {
    std::string name;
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
  };

  struct Job {
    wire::Call call;  ///< Its `function` is an index into the image.
    Driver* driver;
    Image* image;
    Executor* executor = nullptr;
    Ticket ticket = 0;
    Duration expected{0};
    std::optional<Stop> stop{};

    Function& function() const { return image->functions[call.function]; }
  };
  using Jobs = std::list<Job>;

  struct Driver {
    DriverId id;
    std::deque<Grant> grants{};  ///< The last is its current one.
    std::uint64_t functions = 0;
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
    Image* image;
    Time started_at;
    Jobs jobs{};
    Duration expected{0};
    Time head_since{};
    std::uint64_t assigned = 0;
    bool ready = false;
    bool has_run = false;
    bool dying = false;
  };

  /// Turns the call's index into one within the image. Null if the driver has lost that build.
  static Image* locate(const Driver& driver, wire::Call& call);
  bool start_executor(Image& image);
  void count_load_failure(Image& image);
  void retire_images();
  void kill_idle(Image& image, Duration idle_for);

  void accept(Driver& driver, wire::Call&& call);
  std::optional<Jobs::iterator> find(Driver& driver, const wire::Attempt& attempt) const;
  void recall(Driver& driver, const wire::Attempt& attempt);
  void cancel(Jobs::iterator job);

  Driver* most_deserving();
  bool start_next(Driver& driver);
  void send_ahead(Driver& driver);
  bool rebalance();
  bool assign(Driver& driver, Executor& executor);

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
  std::map<ImageId, Image> images_;
  std::map<DriverId, Driver> drivers_;
  std::map<ExecutorId, Executor> executors_;

  Time now_{};
  std::optional<Time> drain_deadline_;
  std::uint32_t free_cpus_;
  std::uint64_t wanted_cpus_ = 0;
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
