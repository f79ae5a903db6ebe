#pragma once

#include "client/row_map.hpp"
#include "client/worker_source.hpp"

#include <callsign/cluster.hpp>

namespace callsign::driver {

class CallBuilder;
class JobClient;
class TaskRelay;

/// What the copies of a Cluster share. The sweep runner, the command and the Python bindings use it
/// for what the public API leaves out. Any thread may use it.
class Driver {
 public:
  /// `private_workers` is dropped on closing, which stops them.
  Driver(const transport::ClusterKey& key, WorkerSource source, const DriverOptions& options,
         std::shared_ptr<void> private_workers = nullptr);
  /// For the cluster of a task. It only makes calls: the rest throws BadOption.
  explicit Driver(std::shared_ptr<TaskRelay> relay);
  ~Driver();

  static Cluster cluster_of(std::shared_ptr<Driver> driver) { return Cluster(std::move(driver)); }
  static Driver& of(const Cluster& cluster) { return *cluster.driver_; }
  /// As Cluster::options.
  static Cluster with_options(Cluster cluster, const CallOptions& options);

  static const CallOptions& options_of(const Cluster& cluster) { return cluster.options_; }

  /// Waits for the workers that it finds, each for up to `patience` once one has answered. If none
  /// answers within `limit`, throws Unreachable or Unauthorized, unless an elastic pool will start
  /// workers once there is work.
  void await_workers(Duration patience, Duration limit = {});
  /// For a cluster that no worker answers for, but whose jobs can be read: what needs a worker
  /// throws as `await_workers` does, until one has answered.
  void put_off_awaiting_workers() { must_await_workers_ = true; }
  /// May wait for a worker. `pinned` never does, and is null before the name's first `pin`.
  const PinnedFunction& pin(std::string_view name);
  const PinnedFunction* pinned(std::string_view name);

  /// Checks and encodes the arguments, and submits the task with the cluster's options.
  static SubmittedCall call(const Cluster& cluster, const PinnedFunction& function,
                            Arguments arguments, const CallMode& how);
  /// `how.actor` must outlive the map.
  static RowMap map(const Cluster& cluster, const PinnedFunction& function, const CallMode& how,
                    bool is_at_hand);
  static Stream stream_of(const Cluster& cluster, const SubmittedCall& call);
  static Actor actor_of(const Cluster& cluster, const std::string& name,
                        std::shared_ptr<FutureState> constructor);
  /// For an actor that a task has been given, as a Value holds it.
  static Actor actor_of(const Cluster& cluster, const Value& handle);
  /// Throws NotData if another cluster made it.
  std::shared_ptr<FutureState> future_of(const Ref& ref) const;
  /// The value is hashed only if it is to be named `by_content`.
  Ref put(const Value& value, bool by_content, bool must_copy);
  /// What to pass in place of a value that many calls get: its large parts become references.
  Value share(const Value& value, bool must_copy);
  Tensor allocate(DType dtype, Shape shape);

  /// Throws BadOption for a private cluster, or a task's.
  const std::shared_ptr<JobClient>& jobs() const;
  /// Checks a job's arguments. Returns them in order, with values in the place of references.
  List detached_arguments(const PinnedFunction& function, Arguments arguments);

  static Room room_for(const Cluster& cluster, const PinnedFunction& function);
  /// Changes by how many workers an elastic pool should grow beyond what the tasks call for.
  void foresee_workers(std::int64_t change);
  /// Returns a function that lets a supervised attempt go on. It may outlive the driver.
  std::function<void()> acknowledger(const wire::Attempt& attempt);
  /// Lets a running task save and end.
  void suspend(wire::TaskId task);

  /// Of all the connected workers.
  std::uint64_t count_cpus();
  std::vector<WorkerInfo> workers();
  std::vector<FunctionInfo> functions();
  void reload();
  const DriverOptions& options() const;
  /// Empty for a cluster of fixed addresses.
  const std::optional<ClusterDirectory>& directory() const { return directory_; }

  /// Closing waits while anyone holds this. It turns true once the cluster waits to close.
  std::shared_ptr<const std::atomic<bool>> hold_open() const;
  /// Waits until no call, continuation or sweep is left. Throws Cancelled if the cluster is closed.
  void finish_work();
  /// At the program's end nothing is left to read a result, so none need be kept.
  void close(const CloseOptions& options, bool keep_results = true);

 private:
  struct Parts;

  Parts& parts() const;
  void await_workers_if_put_off();

  std::optional<ClusterDirectory> directory_;
  std::shared_ptr<JobClient> jobs_;
  std::atomic<bool> must_await_workers_ = false;
  int exceptions_at_start_ = std::uncaught_exceptions();
  /// One of these two is null.
  std::unique_ptr<Parts> parts_;
  std::shared_ptr<TaskRelay> relay_;
  std::unique_ptr<CallBuilder> calls_;
};

}  // namespace callsign::driver
