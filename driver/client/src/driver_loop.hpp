#pragma once

#include "cache_thread.hpp"
#include "connections.hpp"
#include "loop_services.hpp"
#include "os/interruptible.hpp"
#include "result_delivery.hpp"
#include "task_output.hpp"
#include "task_sink.hpp"
#include "timeline.hpp"

#include <future>

namespace callsign::driver {

/// The thread that drives a driver's scheduler and connections, and the ways for other threads to
/// reach them. A lone call is an exception: its caller's thread takes the loop's lock, sends the
/// call and reads the answer, which saves two wake-ups of six.
class DriverLoop final : public TaskSink, Scheduler::Effects, Connections::Listener {
 public:
  /// Gets the events that are not the scheduler's. It is called with the loop's lock held.
  class Listener {
   public:
    virtual ~Listener() = default;
    /// For a Reloaded or an Answer.
    virtual void replied(WorkerId /*worker*/, const wire::Message& /*message*/) {}
    virtual void lost(WorkerId worker, const std::string& reason) = 0;
    virtual void every_second() {}
    virtual void stopping() {}
  };

  DriverLoop(const transport::ClusterKey& key, WorkerSource source, const DriverOptions& options,
             bool is_observer = false);
  /// Call `start` once, and `stop` once before this or any listener is destroyed.
  void start(std::vector<Listener*> listeners);
  /// Cancels what is left, and ends the thread.
  void stop();

  // Any thread may call these.

  std::shared_ptr<FutureState> make_future() override;
  /// Returns the first of that many in a row.
  wire::TaskId take_task_ids(std::uint64_t count) {
    return wire::TaskId{tasks_made_.fetch_add(count) + 1};
  }
  bool has_made(const FutureState& future) const override {
    return &future.services() == services_.get();
  }
  void submit(TaskRequest&& request, wire::VariantName variant, Supervision* supervision) override;
  void put(FutureState& future, wire::Payload value, wire::ObjectName name) override;
  wire::Payload cached_result(const PinnedFunction& function, const List& arguments) override;
  wire::Payload copy_to_send(const wire::Payload& payload) override;
  bool shares_memory_with_workers() override { return census().local > 0; }

  /// Runs `work` on the loop, after what was submitted before, and returns or throws as it does.
  /// Throws Cancelled once the cluster is closed.
  template <class Work>
  auto run(Work work);
  /// Waits until `ready(census)`, the deadline, or the cluster closes, and returns `ready`. Call
  /// `wake_waiters` after changing anything else that `ready` reads. `ready` runs with `mutex_`
  /// held, so release any lock that it takes before calling `wake_waiters`.
  bool await(Time deadline, const std::function<bool(const Census&)>& ready);
  void wake_waiters();
  Census census();
  void notice(const std::string& text) override;
  const DriverOptions& options() const { return options_; }
  const std::shared_ptr<LoopServices>& services() const { return services_; }

  // Only the thread that has the loop's lock may call these.

  Scheduler& scheduler();
  Connections& connections() { return *connections_; }
  ResultDelivery& results() { return results_; }
  void publish_census();

 private:
  using Submitted = std::vector<std::pair<TaskRequest, wire::VariantName>>;
  using Lock = transport::EventLoop::Lock;

  void serve();
  void tick();
  void finish_event(Lock loop_lock, ResultDelivery::Decided& decided);
  void break_down(const std::string& problem);
  void poll_inline(const FutureState& future, std::optional<Duration> limit);
  void take_inbox();
  void require_open() const;

  void send(WorkerId worker, wire::Message&& message) override;
  void succeed(const ResultSlot& slot, const std::shared_ptr<const std::string>& worker,
               wire::Result&& result) override;
  void rows_succeeded(const RowRange& rows, wire::Payload results, Duration time) override;
  void rows_settled(const RowRange& rows, const ResultSlot& slot) override;
  ResultSlot make_slot(wire::TaskId id) override;
  wire::TaskId next_task_id() override { return take_task_ids(1); }
  std::uint64_t wall_time() override;
  void fail(const ResultSlot& slot, ErrorKind kind, const std::string& message) override;
  std::string address_of(WorkerId worker) override;
  std::shared_ptr<void> track(wire::ObjectName name) override;
  void fetched(const ResultSlot& slot, wire::Payload value, bool shared) override;
  void item(const ResultSlot& slot, wire::Payload value) override;
  void reported(const ResultSlot& slot, wire::Payload metrics) override;
  void joined(WorkerId worker, const wire::Welcome& welcome) override;
  void received(WorkerId worker, wire::Message&& message) override;
  void lost(WorkerId worker, const std::string& reason, bool drained) override;

  DriverOptions options_;
  std::shared_ptr<LoopServices> services_ = std::make_shared<LoopServices>();
  /// Part of each result's name. It is secret, since whoever knows a name can fetch the object.
  std::uint64_t identity_;
  std::atomic<std::uint64_t> tasks_made_ = 0;
  std::shared_ptr<wire::SegmentPool> segments_ = std::make_shared<wire::SegmentPool>();
  /// Whether there was no task when the loop's lock was last released.
  std::atomic<bool> is_quiet_ = false;

  /// As FunctionDirectory says.
  std::atomic<bool> has_uniform_result_keys_ = false;
  CacheThread cache_{services_, options_};

  // The loop's lock guards these.
  TaskOutput output_;
  /// Null unless a timeline was asked for.
  std::unique_ptr<Timeline> timeline_;
  transport::EventLoop loop_;
  ResultDelivery results_;
  Scheduler scheduler_;
  std::optional<Connections> connections_;
  std::vector<Listener*> listeners_;
  Submitted taken_;
  Census published_census_;
  /// The future whose answer a caller's thread is polling for.
  const FutureState* polled_for_ = nullptr;
  bool has_told_of_edits_ = false;
  bool has_read_clock_ = false;
  bool is_broken_ = false;
  bool stopped_ = false;

  // `mutex_` guards these.
  std::mutex mutex_;
  std::condition_variable changed_;
  Submitted inbox_;
  Census census_;
  bool closed_ = false;
  /// The error that closed the cluster, if one did.
  std::string failure_;

  std::thread thread_;
};

template <class Work>
auto DriverLoop::run(Work work) {
  // An exception is carried as data, and thrown anew on the caller's thread.
  using Answer = std::variant<decltype(work()), FutureState::Failure>;
  const auto promise = std::make_shared<std::promise<Answer>>();
  std::future<Answer> future = promise->get_future();
  {
    const std::lock_guard lock(mutex_);
    require_open();
    loop_.post([this, promise, &work] {
      try {
        take_inbox();
        try {
          promise->set_value(work());
        } catch (const Error& error) {
          promise->set_value(FutureState::Failure{error.kind(), error.what()});
        }
      } catch (const std::exception& error) {
        promise->set_value(FutureState::Failure{ErrorKind::cancelled, error.what()});
        throw;
      }
    });
  }
  Answer answer = future.get();
  if (const auto* failure = std::get_if<1>(&answer)) {
    detail::raise(failure->kind, failure->message);
  }
  return std::get<0>(std::move(answer));
}

}  // namespace callsign::driver
