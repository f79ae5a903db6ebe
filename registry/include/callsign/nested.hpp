// The header for modules whose tasks make calls of their own: module.hpp, plus the classes that
// `context().cluster()` gives. They are a driver's Cluster, Future, Stream and Actor in small.
#pragma once

#include <callsign/arguments.hpp>
#include <callsign/module.hpp>
#include <callsign/operations.hpp>

namespace callsign {
namespace detail {

/// `task` is the number of the task that the calling thread acts for.
template <class... Operands>
Value use_cluster(std::uint64_t task, Operation operation, Operands&&... operands) {
  if (host == nullptr) {
    throw BadOption("only a task that a worker runs has a cluster");
  }
  const Value asked =
      Tuple{{static_cast<int>(operation), Value(std::forward<Operands>(operands))...}};
  Scratch scratch;
  const abi::Value lent = to_abi(asked, scratch);
  Value answer;
  const auto take = [](void* state, const abi::Value* given) {
    *static_cast<Value*>(state) = from_abi(*given);
  };
  host->act_for(host->self, task);
  if (!host->use_cluster(host->self, &lent, take, &answer)) {
    const auto [kind, message] = answer.as<std::pair<int, std::string>>();
    raise(static_cast<ErrorKind>(kind), message);
  }
  return answer;
}

inline Value seconds_value(std::optional<Seconds> limit) {
  return limit ? Value(limit->count()) : Value();
}

}  // namespace detail

/// The outcome of a task's call. It can stand for an argument, or be the task's own result.
class TaskFuture {
 public:
  using IsHandle = void;

  TaskFuture(std::uint64_t task, Value ref) : task_(task), ref_(std::move(ref)) {}

  /// Waits, then returns the result or throws the error. The task lends out its CPUs meanwhile.
  Value get() const { return detail::use_cluster(task_, detail::Operation::get, ref_); }
  bool wait_for(std::optional<Seconds> limit) const {
    return !detail::use_cluster(task_, detail::Operation::wait_any, List{ref_},
                                detail::seconds_value(limit))
                .is_none();
  }
  void wait() const { wait_for(std::nullopt); }
  bool done() const { return wait_for(Seconds(0)); }
  /// False if it was done already.
  bool cancel() const {
    return detail::use_cluster(task_, detail::Operation::cancel, ref_).as<bool>();
  }
  operator Value() const { return ref_; }

  /// Waits until any is done, and returns its index. Empty on timeout or with no futures.
  friend std::optional<std::size_t> wait_any(const std::vector<TaskFuture>& futures,
                                             std::optional<Seconds> limit = std::nullopt) {
    return detail::use_cluster(futures.empty() ? 0 : futures[0].task_, detail::Operation::wait_any,
                               List(futures.begin(), futures.end()), detail::seconds_value(limit))
        .as<std::optional<std::size_t>>();
  }

 private:
  std::uint64_t task_;
  Value ref_;
};

/// The items that a task's call yields. Destroying the last copy cancels it.
class TaskStream {
 public:
  TaskStream(std::uint64_t task, Value ref) : task_(task), ref_(std::move(ref)) {}

  /// Waits for an item. Empty at the end. Throws the call's error once all earlier items are read.
  std::optional<Value> next() const {
    const auto items = detail::use_cluster(task_, detail::Operation::next_item, ref_).as<List>();
    return items.empty() ? std::nullopt : std::optional(items[0]);
  }
  void cancel() const { detail::use_cluster(task_, detail::Operation::cancel, ref_); }

 private:
  std::uint64_t task_;
  Value ref_;
};

namespace detail {

/// The calls that a TaskCluster and a TaskActor have in common.
class TaskCalls {
 public:
  TaskCalls(std::uint64_t task, Value actor, CallOptions options)
      : task_(task), actor_(std::move(actor)), options_(std::move(options)) {}

  /// Takes arguments by position, then any `keyword(name, value)`. An unknown name or a wrong
  /// argument throws here.
  template <class... Items>
  TaskFuture submit(std::string_view name, Items&&... items) const {
    return {task_, start(Operation::submit, name, gather(std::forward<Items>(items)...))};
  }

  template <class... Items>
  TaskStream stream(std::string_view name, Items&&... items) const {
    return {task_, start(Operation::stream, name, gather(std::forward<Items>(items)...))};
  }

  /// Makes one call for each row of the ranges, and returns the results in order. A `keyword`, Ref,
  /// future or actor given instead of a range is passed to every call.
  template <class... Ranges>
  std::vector<Value> map(std::string_view name, const Ranges&... ranges) const {
    const auto call = [&](const auto&... row) {
      return TaskFuture(task_, start(Operation::submit_by_value, name, gather(row...)));
    };
    return map_in_order<TaskFuture>(call, shared(ranges)...);
  }

 protected:
  Value start(Operation how, std::string_view name, Arguments arguments) const {
    List keywords;
    for (Keyword& given : arguments.keywords) {
      keywords.emplace_back(Tuple{{std::move(given.name), std::move(given.value)}});
    }
    return use_cluster(task_, how, name, std::move(arguments.positional), std::move(keywords),
                       options_value(options_), actor_);
  }

  std::uint64_t task_;
  Value actor_;
  CallOptions options_;

 private:
  template <class Range>
  const Range& shared(const Range& range) const {
    return range;
  }
  Keyword shared(const Keyword& given) const {
    return {given.name, use_cluster(task_, Operation::share, given.value)};
  }
};

}  // namespace detail

/// An actor that a task has built, or has been given for a parameter of the type `actor`.
class TaskActor : public detail::TaskCalls {
 public:
  using IsHandle = void;
  using TaskCalls::TaskCalls;

  /// Gives up this task's hold on it. So do destroying the last copy, and the task's end.
  void release() const { detail::use_cluster(task_, detail::Operation::release, actor_); }
  operator Value() const { return actor_; }
};

/// The cluster that a task runs on. Its calls are the task's children.
class TaskCluster : public detail::TaskCalls {
 public:
  using TaskCalls::TaskCalls;

  /// The same cluster, with these options changed for the calls made through it.
  TaskCluster options(const CallOptions& changes) const {
    TaskCluster changed = *this;
    detail::merge_options(changed.options_, changes);
    return changed;
  }

  template <class... Items>
  TaskActor actor(std::string_view name, Items&&... items) const {
    return {task_,
            start(detail::Operation::actor, name, detail::gather(std::forward<Items>(items)...)),
            options_};
  }

  template <class T>
  Ref put(T&& value) const {
    return detail::use_cluster(task_, detail::Operation::put, to_value(std::forward<T>(value)))
        .template as<Ref>();
  }
  /// The value that a reference stands for.
  Value get(const Ref& ref) const {
    return detail::use_cluster(task_, detail::Operation::get, ref);
  }
};

namespace detail {

template <class Any>
struct ClusterOf<Any*> {
  static TaskCluster task(std::uint64_t number) { return {number, {}, {}}; }
};

template <>
struct Native<TaskFuture> : NativeOf<NativeType::Kind::any> {};
template <>
struct Convert<TaskFuture> {
  static Value to(const TaskFuture& future) { return future; }
};

template <>
struct Native<TaskActor> : NativeOf<NativeType::Kind::tagged> {};
template <>
struct Convert<TaskActor> {
  static TaskActor from(const Value& value) {
    if (value.content_of(actor_tag) == nullptr) {
      refuse_conversion("an actor", value);
    }
    return {host != nullptr ? host->task_of_thread(host->self) : 0, value, {}};
  }
  static Value to(const TaskActor& actor) { return actor; }
};

}  // namespace detail
}  // namespace callsign
