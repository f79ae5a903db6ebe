#pragma once

#include "dispatch/free_resources.hpp"
#include "link/records.hpp"
#include "recent_variants.hpp"
#include "signature/catalog.hpp"
#include "store/object_store.hpp"

#include <map>
#include <optional>
#include <vector>

namespace callsign::worker {

namespace dispatch {
struct Tables;
}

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

    /// Returns false if the host has no room for another process just now. `rank` is null
    /// unless the process is one of a gang.
    virtual bool start(ExecutorId executor, ImageId image, const ExecutorResources& allotted,
                       const wire::Rank* rank) = 0;
    /// Empty if the ring has no room. `ahead` says that the executor has other orders.
    virtual std::optional<Ticket> assign(ExecutorId executor, const wire::Call& call,
                                         std::span<const wire::Payload> stored, bool ahead) = 0;
    /// Returns false if the order has started.
    virtual bool revoke(ExecutorId executor, Ticket ticket) = 0;
    /// Takes back the rows of a run that have not been claimed, and returns how many there were.
    virtual std::uint32_t revoke_rows(ExecutorId executor, Ticket ticket) = 0;
    virtual void flag_cancelled(ExecutorId executor, Ticket ticket) = 0;
    virtual void flag_suspended(ExecutorId executor, Ticket ticket) = 0;
    /// Whether the order's task has asked if it is cancelled, and been told that it is.
    virtual bool has_noticed(ExecutorId executor, Ticket ticket) = 0;
    /// The end of what the running task has printed.
    virtual std::string recent_output(ExecutorId executor) = 0;
    virtual void confirm_checkpoint(ExecutorId executor) = 0;
    virtual void item_taken(ExecutorId executor, Ticket ticket) = 0;
    virtual void reply(ExecutorId executor, wire::Reply&& reply) = 0;
    /// A port for a gang's rank 0 to listen on.
    virtual std::uint16_t free_port() = 0;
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
    /// The ids of its GPUs.
    std::vector<std::string> gpus{};
  };

  /// Each image's functions. In this order they make up the catalog.
  using Build = std::map<ImageId, Catalog>;

  Dispatcher(Settings settings, Effects& effects, ObjectStore& store);
  ~Dispatcher();

  /// Gives the time of the events that follow.
  void advance(Time now);

  /// Starts the image's first executor, or returns false. `serve` or `discard_image` follows.
  bool add_image(ImageId id);
  void discard_image(ImageId id);
  /// Makes this the build that drivers get from now on. Comes before any driver.
  void serve(const Build& build);
  ImageId image_of(ExecutorId id) const;

  void driver_joined(DriverId id, const wire::Hello& hello = {});
  /// The driver is being told of the current build, whose functions follow those that it has.
  void driver_reloaded(DriverId id);
  void driver_left(DriverId id);
  /// Throws BadMessage if the driver breaks the protocol.
  void receive(DriverId id, wire::Message&& message);

  /// Throws BadMessage if the executor has no task to report on.
  void executor_reported(ExecutorId id, const Report& report, wire::Payload&& payload);
  /// Likewise. The request comes in order with the executor's reports.
  void executor_requested(ExecutorId id, wire::Request&& request);
  /// `how` completes "its process ...". Its last reports must have been given first.
  void executor_exited(ExecutorId id, const std::string& how);

  /// Returns what has not started. What still runs after `grace` is killed and returned too.
  void drain(Duration grace);
  /// Call every bounds::tick.
  void tick();
  void dispatch();
  /// While this is true, read the executors' reports and call `dispatch` every millisecond.
  bool has_open_runs() const;

  wire::Load load_for(DriverId id) const;
  /// What runs, what waits and why, and what has run, with the keys of docs/protocol.md.
  Dict survey() const;

  struct Owner {
    DriverId driver;
    /// As "mlp.train trial 3".
    std::string task;
  };
  /// The driver and the task that the executor's present output belongs to.
  std::optional<Owner> owner_of_output(ExecutorId id) const;

  const RecentVariants& variants() const;
  /// When it last had a call or an actor.
  Time last_busy() const;
  bool draining() const;
  Time drain_deadline() const;
  /// Whether it has no call, and no object that a driver may yet fetch before a drain's time is up.
  bool idle() const;
  /// Executors keep dying before they run anything, so starting more is pointless.
  bool cannot_load() const;

 private:
  std::unique_ptr<dispatch::Tables> tables_;
};

}  // namespace callsign::worker
