#pragma once

#include <callsign/call_options.hpp>
#include <callsign/value.hpp>

#include <chrono>
#include <exception>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <vector>

namespace callsign {

/// Where the code of a kernel's variant came from.
enum class KernelOrigin : std::uint8_t { none, compiled, disk, memory };

/// How a task that succeeded was run.
struct TaskRecord {
  std::string worker{};  ///< The worker's id.
  int attempts = 0;
  Seconds run_time{0};  ///< Includes `kernel_time`.
  KernelOrigin kernel = KernelOrigin::none;
  Seconds kernel_time{0};  ///< Spent compiling or loading the kernel.
  /// The result came from the cache, or from an identical call. There is no worker or attempt then.
  bool cached = false;
};

/// A task's reported metrics: maps each step to its metrics' names and values.
using Reports = std::map<Index, std::map<std::string, double>>;

class Actor;
template <class T>
class Future;

namespace detail {

/// A shared, untyped future.
class AnyFuture {
 public:
  class State;
  /// Marks a type that `map` passes to every call.
  using IsHandle = void;

  explicit AnyFuture(std::shared_ptr<State> state) : state_(std::move(state)) {}

  bool done() const;
  void wait() const;
  /// Waits up to `limit`, and returns whether the future is done. A timeout doesn't stop the task.
  bool wait_for(Seconds limit) const;
  /// Waits, and returns the task's error, or null if it succeeded. Doesn't fetch the result.
  std::exception_ptr error() const;
  /// Settles the future as Cancelled and stops the task, even if running. False if already done.
  bool cancel() const;
  /// Waits, and returns how the task was run. The record is empty unless a task succeeded.
  TaskRecord record() const;
  /// What the task has reported so far, in all its attempts. It doesn't wait.
  Reports reports() const;
  /// A call's future can stand for any argument of another call, or for a part of one.
  operator Value() const;

 protected:
  const Value& value() const;
  /// The result of a continuation.
  const std::shared_ptr<void>& object() const;
  AnyFuture chain(std::function<std::shared_ptr<void>(const AnyFuture&)> step) const;

 private:
  friend class CompletionQueue;
  std::shared_ptr<State> state_;
};

/// A queue that receives each watched future's number when that future settles.
class CompletionQueue {
 public:
  struct Shared;
  CompletionQueue();

  void watch(const AnyFuture& future, std::size_t number);
  void push(std::size_t number) const;
  /// Waits for the next number. Empty on timeout.
  std::optional<std::size_t> next(std::optional<Seconds> limit = std::nullopt);

 private:
  std::shared_ptr<Shared> shared_;
};

}  // namespace detail

/// The outcome of a call. It settles exactly once. Copies share it, and any thread may use them.
template <class T = Value>
class Future : public detail::AnyFuture {
 public:
  /// Waits, then returns the result or throws the error. A large result stays on its worker until
  /// this fetches it, or the cluster closes.
  T get() const { return read_(*this); }

  /// Returns a future for `next(result)`. An error skips `next` and propagates to that future.
  ///
  /// Continuations run one at a time on a thread of the cluster, or at once if this future is done.
  /// They may submit calls and wait for them, but must not wait for another continuation.
  template <class Next>
  auto then(Next next) const {
    return on_done([next = std::move(next)](const Future& settled) mutable {
      if constexpr (std::is_void_v<T>) {
        settled.get();
        return next();
      } else {
        return next(settled.get());
      }
    });
  }

  /// Like `then`, but `next` always runs, and is given this future.
  template <class Next>
  auto on_done(Next next) const {
    using Result = std::decay_t<std::invoke_result_t<Next&, const Future&>>;
    const auto held = std::make_shared<Next>(std::move(next));
    return Future<Result>::of_continuation(
        chain([held, read = read_](const AnyFuture& settled) -> std::shared_ptr<void> {
          if constexpr (std::is_void_v<Result>) {
            (*held)(Future(settled, read));
            return nullptr;
          } else {
            return std::make_shared<Result>((*held)(Future(settled, read)));
          }
        }));
  }

 private:
  template <class Other>
  friend class Future;
  template <class Form>
  friend class Function;
  friend class Actor;
  friend class Cluster;

  using Read = T (*)(const Future&);
  Future(AnyFuture any, Read read) : AnyFuture(std::move(any)), read_(read) {}

  static Future of_task(AnyFuture any) {
    return {std::move(any), [](const Future& self) -> T {
              if constexpr (std::is_void_v<T>) {
                self.value();
              } else {
                return self.value().template as<T>();
              }
            }};
  }

  static Future of_continuation(AnyFuture any) {
    return {std::move(any), [](const Future& self) -> T {
              if constexpr (std::is_void_v<T>) {
                self.object();
              } else {
                return *static_cast<const T*>(self.object().get());
              }
            }};
  }

  Read read_;
};

template <class T>
struct detail::Convert<Future<T>> {
  static Value to(const Future<T>& future) { return future; }
};

/// Waits until any future is done, and returns its index. Empty on timeout or with no futures.
template <class T>
std::optional<std::size_t> wait_any(const std::vector<Future<T>>& futures,
                                    std::optional<Seconds> limit = std::nullopt) {
  detail::CompletionQueue queue;
  for (std::size_t position = 0; position < futures.size(); ++position) {
    if (futures[position].done()) {
      return position;
    }
    queue.watch(futures[position], position);
  }
  return futures.empty() ? std::nullopt : queue.next(limit);
}

namespace detail {

/// The single-pass range that `as_completed` returns.
template <class T>
class Completed {
 public:
  struct End {};

  class Iterator {
   public:
    explicit Iterator(Completed& range) : range_(&range) { ++*this; }

    const Future<T>& operator*() const { return range_->futures_[*position_]; }
    bool operator==(End /*end*/) const { return !position_; }
    Iterator& operator++() {
      position_ = range_->given_++ < range_->futures_.size() ? range_->queue_.next() : std::nullopt;
      return *this;
    }

   private:
    Completed* range_;
    std::optional<std::size_t> position_;
  };

  explicit Completed(std::vector<Future<T>> futures) : futures_(std::move(futures)) {
    for (std::size_t position = 0; position < futures_.size(); ++position) {
      queue_.watch(futures_[position], position);
    }
  }

  Iterator begin() { return Iterator(*this); }
  End end() const { return {}; }

 private:
  std::vector<Future<T>> futures_;
  CompletionQueue queue_;
  std::size_t given_ = 0;
};

}  // namespace detail

/// Yields each future as it settles: `for (const auto& future : as_completed(futures))`.
template <class T>
detail::Completed<T> as_completed(std::vector<Future<T>> futures) {
  return detail::Completed<T>(std::move(futures));
}

}  // namespace callsign
