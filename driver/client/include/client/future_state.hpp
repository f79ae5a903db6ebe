#pragma once

#include "schedule/request.hpp"

#include <callsign/future.hpp>

#include <atomic>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <variant>

namespace callsign::detail {

struct FutureServices;

/// The state that the copies of a future share. A Ref points to one too.
class AnyFuture::State : public driver::Outcome, public std::enable_shared_from_this<State> {
 public:
  struct Success {
    wire::Payload value;
    wire::RunFacts run;
    std::uint32_t attempt;
    std::shared_ptr<const std::string> worker;
    /// If it is stored, `value` is empty until it is fetched.
    bool is_stored = false;
    /// The driver may send these very bytes to later tasks, so they must not be written to.
    bool is_shared = false;
  };
  /// An error as data, so that each thread that asks gets an exception of its own.
  struct Failure {
    ErrorKind kind;
    std::string message;
  };
  /// The last two come from continuations.
  using Settled =
      std::variant<std::monostate, Success, Failure, std::shared_ptr<void>, std::exception_ptr>;
  using Continuation = std::function<void(const AnyFuture&)>;

  /// For a task, or for what was put.
  State(std::shared_ptr<FutureServices> services, wire::TaskId task)
      : services_(std::move(services)), task_(task) {}
  /// For a continuation.
  explicit State(const std::shared_ptr<State>& parent) : services_(parent->services_) {
    extras().parent = parent;
  }

  static const std::shared_ptr<State>& of(const AnyFuture& future) { return future.state_; }

  /// Returns false, and changes nothing, if it was settled before.
  bool settle(Settled outcome);
  /// The two halves of `settle`: set the outcome, and tell those who wait for it.
  bool decide(Settled&& outcome);
  void announce();
  bool cancel();

  bool done() const { return done_.load(std::memory_order_acquire); }
  /// Like `done`, for a caller that may go on asking. Inside a task, that counts as waiting.
  bool poll();
  bool wait(std::optional<Seconds> limit);
  /// Has the first `wait` read the answer itself, which saves waking the loop's thread for it.
  void expect_lone_answer() { expects_lone_answer_ = true; }
  /// For a cached call, whose result is read only once something waits for it or takes it.
  void set_lazy() { is_lazy_ = true; }
  /// Waits, and throws if the outcome is an error.
  const Settled& outcome();
  /// Decodes it on the first call, on the caller's thread.
  const Value& value();
  TaskRecord record();
  /// For a future that is done, returns the one that will hold its value. That is this one, unless
  /// the result stayed on a worker; then the first call starts to fetch it.
  std::shared_ptr<State> with_value();

  /// The result, if it is here, is tiny and has not been decoded. Unlike `value`, this keeps no
  /// copy.
  std::optional<Value> tiny_result();
  /// The encoded result, if that is here and has not been decoded.
  wire::Payload unread_result();
  /// Takes the same bytes in another place, unless they have been decoded meanwhile.
  void replace_unread_result(wire::Payload payload);

  wire::TaskId task() const { return task_; }
  FutureServices& services() const { return *services_; }
  /// Null unless it is a call's.
  const PinnedFunction* function() const { return function_; }
  void set_function(const PinnedFunction& function) { function_ = &function; }
  const Value* known() const override { return is_put_ ? decoded_.get() : nullptr; }
  void set_known(std::optional<Value> value);

  void add_item(wire::Payload item);
  /// Whether `take_item` would not wait.
  bool wait_for_item(std::optional<Seconds> limit);
  /// Empty at the end of the stream. Throws its error.
  std::optional<Value> take_item();

  void add_report(wire::Payload metrics);
  Reports reports();

  void add_continuation(Continuation continuation);
  void add_watcher(const std::shared_ptr<CompletionQueue::Shared>& queue, std::size_t number);

 private:
  /// Most futures have none, so they are kept apart.
  struct Listeners {
    std::vector<Continuation> continuations;
    std::vector<std::pair<std::weak_ptr<CompletionQueue::Shared>, std::size_t>> watchers;
  };

  /// Most futures have none of this.
  struct Extras {
    /// For a continuation.
    std::weak_ptr<State> parent;
    /// Brings a stored result here.
    std::shared_ptr<State> fetch;
  };

  /// What a task sends before its answer. Most send nothing.
  struct Arrivals {
    std::deque<wire::Payload> items;
    /// The latest, undecoded.
    std::deque<wire::Payload> reports;
    std::size_t report_bytes = 0;
  };

  void want();
  std::unique_lock<std::mutex> lock_to_await();
  /// Returns what is left of the limit.
  std::optional<Seconds> poll_inline(std::optional<Seconds> limit) const;
  std::condition_variable& settled();
  Extras& extras();
  Arrivals& arrivals();
  Listeners& listeners();
  bool has_item() const { return arrivals_ && !arrivals_->items.empty(); }

  std::atomic<bool> done_ = false;
  /// Most futures of a batch are done before anything waits for them, and need wake nobody.
  std::atomic<bool> is_awaited_ = false;
  std::atomic<bool> expects_lone_answer_ = false;
  std::atomic<bool> is_lazy_ = false;
  bool is_put_ = false;

  std::shared_ptr<FutureServices> services_;
  wire::TaskId task_{};
  const PinnedFunction* function_ = nullptr;

  std::mutex mutex_;
  /// Made by the first thread that waits.
  std::unique_ptr<std::condition_variable> settled_;
  Settled outcome_;
  std::unique_ptr<Value> decoded_;
  std::unique_ptr<Listeners> listeners_;
  std::unique_ptr<Extras> extras_;
  std::unique_ptr<Arrivals> arrivals_;
};

}  // namespace callsign::detail

namespace callsign::driver {

using FutureState = detail::AnyFuture::State;

}  // namespace callsign::driver
