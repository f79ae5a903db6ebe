// The header for drivers.
#pragma once

#include <callsign/arguments.hpp>
#include <callsign/future.hpp>
#include <callsign/job.hpp>
#include <callsign/map.hpp>
#include <callsign/options.hpp>
#include <callsign/study.hpp>
#include <callsign/value.hpp>

#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace callsign {

struct WorkerInfo {
  std::string address;
  /// Why the driver can't use this worker. If it is set, the other fields may be empty.
  std::string problem{};
  std::string id{};
  std::string host{};
  int pid = 0;
  int cpus = 0;
  /// Maps "memory" (in bytes), "gpus" and each custom resource to its amount.
  std::map<std::string, double> resources{};
  /// Whether this driver reaches the worker by a Unix socket and shares memory with it.
  bool is_local = false;
  /// Bytes of arguments, results and objects exchanged between this driver and the worker.
  std::uint64_t bytes_sent = 0;
  std::uint64_t bytes_received = 0;
  /// The fields below are at most about a second old.
  int busy_cpus = 0;
  int queued = 0;
  int drivers = 0;
  std::uint64_t finished = 0;
  std::uint64_t objects = 0;
  std::uint64_t stored_bytes = 0;
  std::uint64_t spilled_bytes = 0;
  std::uint64_t bytes_from_peers = 0;
};

/// One signature and build of a function.
struct FunctionInfo {
  std::string name;
  std::string signature;
  std::string signature_fingerprint;
  std::string build;
  std::string module;
  bool is_kernel = false;
  std::vector<std::string> workers{};  ///< The ids of the workers that serve it.
};

class Actor;
template <class Form>
class Function;
class Stream;

namespace driver {
class Driver;
}

/// A connection to workers. Copies share it, and any thread may use them. It closes when the last
/// copy or Function is destroyed, and cancels its work only if an exception caused that.
class Cluster {
 public:
  /// Starts private workers on this host, which stop when the cluster closes or the program dies.
  static Cluster local(const WorkerOptions& options);
  /// Starts workers here, by SSH, on Slurm or on Kubernetes, and connects once they all answer. If
  /// any fails, stops them all and throws an error that gives each failure's reason.
  static Cluster up(const WorkerOptions& workers, const UpOptions& where);
  /// Cancels a cluster's jobs and stops its workers. Throws Unreachable unless all are confirmed
  /// stopped.
  static void down(const std::string& name = "default");
  /// Connects to a running cluster. A `name` with a slash is its directory. Throws Unreachable or
  /// Unauthorized if no worker answers, unless it has jobs to read. Workers that join later are
  /// used too.
  static Cluster connect(const std::string& name = "default", const ConnectOptions& options = {});

  /// The same cluster, with these options changed for the calls made through it.
  Cluster options(const CallOptions& options) const;

  /// Calls a function with arguments by position, then any `keyword(name, value)`. An unknown name
  /// or a wrong argument throws here, before anything is sent.
  template <class... Items>
  Future<Value> submit(std::string_view name, Items&&... items) const {
    return submit_with(name, detail::gather(std::forward<Items>(items)...));
  }

  Future<Value> submit_with(std::string_view name, Arguments arguments) const;

  /// Makes one call for each row of the ranges, and returns the results in order. A `keyword`, Ref
  /// or future given instead of a range is passed to every call, and sent to each worker only once.
  /// The first error cancels the remaining calls and is thrown.
  template <class... Ranges>
  std::vector<Value> map(std::string_view name, const Ranges&... ranges) const {
    const auto fill = [](Arguments& row, const auto&... items) {
      detail::gather_into(row, items...);
    };
    return detail::map_rows<Value>(*this, pin(name), fill, shared(ranges)...);
  }

  /// Like `map`, but a row that fails doesn't stop the rest. Each future that it returns is done.
  template <class... Ranges>
  std::vector<Future<Value>> try_map(std::string_view name, const Ranges&... ranges) const {
    const auto call = [&](const auto&... row) { return submit(name, row...); };
    return detail::try_each_row<Future<Value>>(call, shared(ranges)...);
  }

  /// Calls a function whose result is a stream.
  template <class... Items>
  Stream stream(std::string_view name, Items&&... items) const;

  /// Creates an actor on some worker, without waiting. If its constructor fails, so do its calls.
  template <class... Items>
  Actor actor(std::string_view name, Items&&... items) const;

  /// Returns a content-addressed reference to `value`, usable as an argument or inside one. Each
  /// worker gets the value once, when a task there first needs it.
  template <class T>
  Ref put(T&& value) const {
    return put_value(to_value(std::forward<T>(value)));
  }

  /// The value that a reference stands for.
  Value get(const Ref& ref) const;

  /// Returns a zeroed tensor in shared memory, which reaches this host's workers with no copy. If
  /// it is modified after it was first passed, it is copied like any other tensor.
  Tensor allocate(DType dtype, Shape shape) const;

  /// Hands a call to the cluster as a job of this name, which goes on when this program ends.
  /// Throws BadOption on a private cluster, or if a job of that name has not ended.
  template <class... Items>
  Job detach(const std::string& job, std::string_view name, Items&&... items) const {
    return detach_with(job, name, detail::gather(std::forward<Items>(items)...));
  }

  Job detach_with(const std::string& job, std::string_view name, Arguments arguments) const;
  /// Throws BadOption if there is no such job.
  Job job(const std::string& name) const;
  /// The oldest first.
  std::vector<Job> jobs() const;

  /// Runs a sweep to its end, or resumes it: `Study::create`, then `run`.
  Study sweep(const SweepConfig& config, const SweepOptions& options = {}) const;

  /// A typed handle, such as `function<double(Tensor)>("stats.mean")`. The types are checked here.
  /// Parameters with defaults may be left off the end.
  template <class Form>
  Function<Form> function(std::string_view name) const {
    return {*this, pin(name, Function<Form>::types)};
  }

  std::vector<WorkerInfo> workers() const;
  std::vector<FunctionInfo> functions() const;

  /// Makes every connected worker load the code now on its disk, for later calls by name. Earlier
  /// calls, existing Function handles and other drivers keep their build. Throws BadFile if the
  /// code fails to load on a worker, which then keeps serving the old code.
  void reload(const ReloadOptions& options = {}) const;

  /// Waits for the calls, continuations and sweeps, cancels the streams, and stops private workers.
  /// Futures that are done keep their results.
  void close(const CloseOptions& options = {}) const;

 private:
  template <class Form>
  friend class Function;
  friend class Actor;
  friend class driver::Driver;

  explicit Cluster(std::shared_ptr<driver::Driver> shared) : driver_(std::move(shared)) {}
  const detail::PinnedFunction& pin(std::string_view name, const detail::NativeType& types) const;
  const detail::PinnedFunction& pin(std::string_view name) const;
  /// With `by_value`, only the caller will use the result.
  detail::AnyFuture send(const detail::PinnedFunction& function, Arguments arguments,
                         bool by_value) const;
  Stream start_stream(std::string_view name, Arguments arguments) const;
  Actor start_actor(std::string_view name, Arguments arguments) const;
  Ref put_value(const Value& value) const;

  template <class Range>
  const Range& shared(const Range& range) const {
    return range;
  }
  Keyword shared(const Keyword& given) const;

  std::shared_ptr<driver::Driver> driver_;
  CallOptions options_;
};

/// The items that a function yields, as they arrive. The function blocks while too many are unread.
/// Copies share the stream, and destroying the last one cancels the task.
class Stream {
 public:
  struct End {};

  class Iterator {
   public:
    explicit Iterator(const Stream& stream) : stream_(&stream) { ++*this; }

    const Value& operator*() const { return *item_; }
    bool operator==(End /*end*/) const { return !item_; }
    Iterator& operator++() {
      item_ = stream_->next();
      return *this;
    }

   private:
    const Stream* stream_;
    std::optional<Value> item_;
  };

  /// Waits for an item. Empty at the end. Throws the task's error once all earlier items are read.
  std::optional<Value> next() const;
  void cancel() const;

  Iterator begin() const { return Iterator(*this); }
  End end() const { return {}; }

 private:
  friend class driver::Driver;
  struct Shared;
  explicit Stream(std::shared_ptr<Shared> shared) : shared_(std::move(shared)) {}

  std::shared_ptr<Shared> shared_;
};

/// An object on a worker, which holds an executor and its resources. Its calls run one at a time,
/// in submission order. With `replicas`, it is a pool: each call goes to a copy that is free.
/// Copies of this share the actor, and destroying the last one releases it.
class Actor {
 public:
  using IsHandle = void;

  template <class... Items>
  Future<Value> submit(std::string_view method, Items&&... items) const {
    return Future<Value>::of_task(
        send(method, detail::gather(std::forward<Items>(items)...), false));
  }

  /// Like Cluster::map.
  template <class... Ranges>
  std::vector<Value> map(std::string_view method, const Ranges&... ranges) const {
    const auto call = [&](const auto&... row) {
      return Future<Value>::of_task(send(method, detail::gather(row...), true));
    };
    return detail::map_in_order<Future<Value>>(call, shared(ranges)...);
  }

  template <class... Items>
  Stream stream(std::string_view method, Items&&... items) const {
    return start_stream(method, detail::gather(std::forward<Items>(items)...));
  }

  /// This handle makes no more calls. The actor ends once its pending calls are done, and so are
  /// the tasks that it was passed to.
  void release() const;
  /// It can be an argument of a task, which can then call it.
  operator Value() const;

 private:
  friend class driver::Driver;
  struct Shared;
  explicit Actor(std::shared_ptr<Shared> shared) : shared_(std::move(shared)) {}

  const detail::PinnedFunction& pin(std::string_view method) const;
  detail::AnyFuture send(std::string_view method, Arguments arguments, bool by_value) const;
  Stream start_stream(std::string_view method, Arguments arguments) const;

  template <class Range>
  const Range& shared(const Range& range) const {
    return range;
  }
  Keyword shared(const Keyword& given) const;

  std::shared_ptr<Shared> shared_;
};

template <>
struct detail::Native<Actor> : detail::NativeOf<detail::NativeType::Kind::tagged> {};

template <class... Items>
Stream Cluster::stream(std::string_view name, Items&&... items) const {
  return start_stream(name, detail::gather(std::forward<Items>(items)...));
}

template <class... Items>
Actor Cluster::actor(std::string_view name, Items&&... items) const {
  return start_actor(name, detail::gather(std::forward<Items>(items)...));
}

template <class Result, class... Parameters>
class Function<Result(Parameters...)> {
 public:
  Future<Result> submit(const Parameters&... arguments) const { return send(false, arguments...); }

  /// The overload for calls in which some arguments are Refs or futures.
  template <class... Items>
  requires(detail::Reference<Items> || ...) Future<Result> submit(const Items&... items)
  const { return send(false, items...); }

  Result operator()(const Parameters&... arguments) const { return send(true, arguments...).get(); }

  /// Like Cluster::map. Takes a range, a Ref or a future for each parameter.
  template <class... Ranges>
  auto map(const Ranges&... ranges) const {
    const auto fill = [](Arguments& row, const auto&... items) {
      detail::gather_into(row, as_argument<Parameters>(items)...);
    };
    return detail::map_rows<Result>(cluster_, *function_, fill, ranges...);
  }

  template <class... Ranges>
  std::vector<Future<Result>> try_map(const Ranges&... ranges) const {
    return detail::try_each_row<Future<Result>>(
        [this](const auto&... row) { return this->send(false, row...); }, ranges...);
  }

 private:
  friend class Cluster;
  static constexpr const detail::NativeType& types = detail::native_function<Result, Parameters...>;

  Function(Cluster cluster, const detail::PinnedFunction& function)
      : cluster_(std::move(cluster)), function_(&function) {}

  template <class Parameter, class Item>
  static Value as_argument(const Item& item) {
    if constexpr (detail::Reference<Item>) {
      return item;
    } else {
      const Parameter& converted = item;
      return to_value(converted);
    }
  }

  template <class... Items>
  Future<Result> send(bool by_value, const Items&... items) const {
    return Future<Result>::of_task(
        cluster_.send(*function_, detail::gather(as_argument<Parameters>(items)...), by_value));
  }

  Cluster cluster_;
  const detail::PinnedFunction* function_;
};

}  // namespace callsign
