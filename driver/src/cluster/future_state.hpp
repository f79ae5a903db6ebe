#pragma once

#include "cluster/callback_thread.hpp"
#include "wire/messages.hpp"

#include <callsign/future.hpp>

#include <atomic>
#include <variant>

namespace callsign::detail {

/// What the futures of one cluster need from it. They may outlive it.
struct FutureServices {
  std::shared_ptr<driver::CallbackThread> callbacks = std::make_shared<driver::CallbackThread>();
  std::mutex mutex;
  /// Empty once the cluster is closed.
  std::function<void(wire::TaskId)> cancel_task;
};

class AnyFuture::State : public std::enable_shared_from_this<State> {
 public:
  struct Success {
    wire::Payload value;
    wire::RunFacts run;
    std::uint32_t attempt;
    std::shared_ptr<const std::string> worker;
  };
  /// An error as data, so that each thread that asks gets an exception of its own.
  struct Failure {
    ErrorKind kind;
    std::string message;
  };
  /// The last two come from continuations.
  using Outcome =
      std::variant<std::monostate, Success, Failure, std::shared_ptr<void>, std::exception_ptr>;
  using Continuation = std::function<void(const AnyFuture&)>;

  /// For a task.
  State(std::shared_ptr<FutureServices> services, wire::TaskId task)
      : services_(std::move(services)), task_(task) {}
  /// For a continuation.
  explicit State(const std::shared_ptr<State>& parent)
      : services_(parent->services_), parent_(parent) {}

  /// Returns false, and changes nothing, if it was settled before.
  bool settle(Outcome outcome);
  /// The two halves of `settle`: set the outcome, and tell those who wait for it.
  bool decide(Outcome outcome);
  void announce();
  bool cancel();

  bool done() const { return done_.load(std::memory_order_acquire); }
  bool wait(std::optional<Seconds> limit);
  /// Waits, and throws if the outcome is an error.
  const Outcome& outcome();
  /// Decodes it on the first call, on the caller's thread.
  const Value& value();
  TaskRecord record();

  void add_continuation(Continuation continuation);
  void add_watcher(const std::shared_ptr<CompletionQueue::Shared>& queue, std::size_t number);

 private:
  /// Most futures have none, so they are kept apart.
  struct Listeners {
    std::vector<Continuation> continuations;
    std::vector<std::pair<std::weak_ptr<CompletionQueue::Shared>, std::size_t>> watchers;
  };

  Listeners& listeners();

  std::shared_ptr<FutureServices> services_;
  wire::TaskId task_{};
  std::weak_ptr<State> parent_;

  std::mutex mutex_;
  std::condition_variable settled_;
  std::atomic<bool> done_ = false;
  Outcome outcome_;
  std::optional<Value> decoded_;
  std::unique_ptr<Listeners> listeners_;
};

}  // namespace callsign::detail
