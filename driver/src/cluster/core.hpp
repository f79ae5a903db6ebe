#pragma once

#include "cluster/allocations.hpp"
#include "cluster/connections.hpp"
#include "cluster/future_state.hpp"
#include "cluster/interruptible.hpp"
#include "cluster/task_output.hpp"
#include "cluster/timeline.hpp"
#include "cluster/unread_results.hpp"
#include "scheduler/scheduler.hpp"

#include <future>
#include <shared_mutex>

namespace callsign::detail {

/// How a call is made.
struct Calling {
  enum class As { call, stream, actor };

  As as = As::call;
  /// Only the caller will use the result.
  bool by_value = false;
  /// The arguments' tensors may change once the call returns.
  bool must_copy = false;
  /// For a method.
  const Actor* actor = nullptr;
  /// For a trial of a sweep. It is moved from.
  driver::TrialOrder* trial = nullptr;
};

struct Call {
  std::shared_ptr<AnyFuture::State> state;
  std::uint64_t argument_bytes;
};

/// What the copies of a Cluster share: a thread whose loop drives the scheduler and the
/// connections, and the doors by which other threads reach them.
class Core final : driver::Scheduler::Effects, driver::Connections::Listener {
 public:
  /// An observer can only ask questions, and workers don't count it as a driver.
  enum class Purpose { calls, observing };

  /// `workers` is dropped on closing, which stops those that belong to this driver.
  Core(const transport::ClusterKey& key, driver::WorkerSource source, const DriverOptions& options,
       std::shared_ptr<void> workers = nullptr, Purpose purpose = Purpose::calls);
  Core(const Core&) = delete;
  Core& operator=(const Core&) = delete;
  ~Core() override;

  static Core& of(const Cluster& cluster) { return *cluster.core_; }
  /// As Cluster::connect, but that no worker need answer.
  static std::shared_ptr<Core> connect(const std::string& name, const ConnectOptions& options,
                                       Purpose purpose);

  /// Checks and encodes the arguments, and submits the task. core_calls.cpp has these.
  static Call call(const Cluster& cluster, const PinnedFunction& function, Arguments arguments,
                   const Calling& how);
  static const Value& value_of(const AnyFuture& future) { return future.value(); }
  static Stream stream_of(const Cluster& cluster, const Call& call);
  static Actor actor_of(const Cluster& cluster, const PinnedFunction& constructor,
                        const Call& call);
  /// Unless it is named `by_content`, no time goes into hashing it.
  Ref put(const Value& value, bool by_content, bool must_copy);
  /// What to pass in place of a value that many calls get: its large parts become references.
  Value share(const Value& value, bool must_copy);
  Tensor allocate(DType dtype, Shape shape) {
    return allocations_.allocate(dtype, std::move(shape));
  }

  /// Looks for workers, and waits until each has answered or failed to. One that hangs gets only
  /// `patience` once another has answered. Returns how many are connected.
  std::size_t meet_workers(Duration patience = std::chrono::seconds(2));
  /// Throws Unreachable or Unauthorized if no worker is connected within `limit`.
  void require_worker(Duration limit);
  /// The same, unless an elastic pool will start workers once there is work.
  void require_worker_or_pool(Duration limit = {});

  /// For a sweep, which submits a trial only when there is a slot for it.
  static driver::Scheduler::Room room_for(const Cluster& cluster, const PinnedFunction& function);
  /// Changes by how many workers an elastic pool should grow beyond what the tasks call for.
  void foresee_workers(std::int64_t change) { foreseen_workers_ += change; }
  const DriverOptions& options() const { return options_; }
  /// Empty for a cluster of fixed addresses.
  const std::optional<ClusterDirectory>& directory() const { return directory_; }
  const std::shared_ptr<FutureServices>& services() const { return services_; }

  /// May wait for a worker, unless `pinned` has the function.
  const PinnedFunction& pin(std::string_view name);
  const PinnedFunction* pinned(std::string_view name);

  std::vector<WorkerInfo> workers();
  std::map<std::string, wire::Health> health();
  std::vector<FunctionInfo> functions();
  /// For an observer, one thread at a time. `question_for` takes a worker's id, and may pass it
  /// over. Returns, by id, the answers that come within `patience`.
  std::map<std::string, Value> ask(
      const std::function<std::optional<wire::Question>(const std::string&)>& question_for,
      Duration patience);
  void reload();
  void shut_down_workers();

  // core_closing.cpp
  /// At the program's end, nothing is left to read a result.
  enum class KeepResults { no, yes };
  void close(const CloseOptions& options, KeepResults keep_results = KeepResults::yes);
  /// Waits until no call, continuation or sweep is left. Throws Cancelled if the cluster is closed.
  void finish_work();
  /// A sweep holds this while it runs. It turns true once the cluster waits to close.
  std::shared_ptr<const std::atomic<bool>> sweep_token() const { return is_closing_; }

 private:
  /// For each problem, the ids of the workers that have it.
  using ReloadProblems = std::map<std::string, std::vector<std::string>>;

  using Submitted = std::vector<std::pair<driver::TaskRequest, wire::VariantName>>;
  using Decided = std::vector<driver::Receipt>;

  static AnyFuture::State& future_of(const driver::Receipt& receipt) {
    return *static_cast<AnyFuture::State*>(receipt.get());
  }

  // core_turns.cpp
  void run();
  void tell_pool(std::uint64_t workers);
  void end_turn(transport::EventLoop::Turn turn, Decided& decided);
  /// For what nothing else has caught. The scheduler's state may be half changed, so this fails
  /// every call and closes the cluster.
  void break_down(const std::string& problem);
  /// These two run on a caller's thread.
  void send_inbox(transport::EventLoop::Turn turn);
  void attend(const AnyFuture::State& future, std::optional<Duration> limit);
  driver::Scheduler& scheduler();
  void submit(driver::TaskRequest&& request, wire::VariantName variant);
  void take_inbox();

  // core_closing.cpp
  void note_stored_result(const driver::Receipt& receipt);
  void fetch_held_results();
  void let_cancelled_tasks_end(bool is_hurried);
  void stop();

  // core_questions.cpp
  void tell_backlog();
  void take_answer(driver::WorkerId worker, const wire::Answer* answer);

  std::vector<driver::Receipt> own_inputs(const wire::References& references) const;
  std::shared_ptr<AnyFuture::State> hold(wire::Payload payload, bool by_content,
                                         std::optional<Value> known);

  /// Throws Cancelled once the cluster is closed.
  template <class Work>
  auto on_loop(Work work);
  /// Waits, with `mutex_` held, until `ready` or the cluster closes. Returns `ready`.
  template <class Ready>
  bool await(std::unique_lock<std::mutex>& lock, Time deadline, const Ready& ready);
  void reload_answered(driver::WorkerId worker, const std::string& problem);
  void require_open() const;
  bool expects_workers();
  void publish_census();

  void send(driver::WorkerId worker, wire::Message&& message) override;
  void succeed(const driver::Receipt& receipt, driver::WorkerId worker,
               wire::Result&& result) override;
  void fail(const driver::Receipt& receipt, ErrorKind kind, const std::string& message) override;
  std::string address_of(driver::WorkerId worker) override;
  std::shared_ptr<void> track(wire::ObjectName name) override;
  void fetched(const driver::Receipt& receipt, wire::Payload value, bool shared) override;
  void item(const driver::Receipt& receipt, wire::Payload value) override;
  void reported(const driver::Receipt& receipt, wire::Payload metrics) override;
  void notice(const std::string& text) override;
  void joined(driver::WorkerId worker, const wire::Welcome& welcome) override;
  void received(driver::WorkerId worker, wire::Message&& message) override;
  void lost(driver::WorkerId worker, const std::string& reason, bool drained) override;

  DriverOptions options_;
  std::shared_ptr<void> owned_;
  /// Unlike `owned_`, it may be read while another thread closes the cluster.
  bool has_private_workers_ = owned_ != nullptr;
  std::shared_ptr<FutureServices> services_ = std::make_shared<FutureServices>();
  /// Part of each result's name, and whoever knows a name can fetch the object.
  std::uint64_t identity_;
  /// What observers and pools know this driver by.
  std::string public_id_;
  driver::TaskOutput output_;
  /// Null unless it was asked for. Only the thread that has the loop's turn uses it.
  std::unique_ptr<driver::Timeline> timeline_;
  std::atomic<std::uint64_t> tasks_made_ = 0;
  std::shared_ptr<wire::SegmentPool> segments_ = std::make_shared<wire::SegmentPool>();
  driver::Allocations allocations_;
  std::shared_ptr<driver::UnreadResults> unread_results_ =
      std::make_shared<driver::UnreadResults>();
  std::shared_ptr<std::atomic<bool>> is_closing_ = std::make_shared<std::atomic<bool>>(false);
  int exceptions_at_start_ = std::uncaught_exceptions();
  std::atomic<bool> has_local_workers_ = false;
  std::atomic<int> threads_wanting_worker_ = 0;
  std::atomic<std::int64_t> foreseen_workers_ = 0;
  /// When the last turn ended, there was no task.
  std::atomic<bool> is_quiet_ = false;

  std::optional<ClusterDirectory> directory_;

  // Only the thread that has the loop's turn uses these.
  transport::EventLoop loop_;
  driver::Scheduler scheduler_;
  std::optional<driver::Connections> connections_;
  Submitted taken_;
  std::vector<std::pair<driver::Receipt, AnyFuture::State::Settled>> outcomes_;
  /// The futures whose results stayed on workers. Those that are gone are dropped now and then.
  std::vector<std::weak_ptr<driver::Outcome>> stored_results_;
  driver::Connections::Census published_census_;
  /// What a thread waits for at its worker's socket.
  const AnyFuture::State* attended_ = nullptr;
  /// The workers that were last told of tasks that wait here.
  std::vector<driver::WorkerId> told_of_backlog_;
  std::uint64_t backlogs_told_ = 0;
  bool has_told_of_edits_ = false;
  bool has_read_clock_ = false;
  bool is_broken_ = false;
  bool stopped_ = false;

  std::mutex mutex_;
  std::condition_variable changed_;
  Submitted inbox_;
  driver::Connections::Census census_;
  bool closed_ = false;
  /// Why, if nobody asked for that.
  std::string failure_;
  /// The workers that have yet to answer a reload, with their ids.
  std::map<driver::WorkerId, std::string> reloading_;
  std::shared_ptr<ReloadProblems> reload_problems_;
  std::uint64_t questions_asked_ = 0;
  std::set<driver::WorkerId> unanswered_;
  std::map<std::string, wire::Payload> answers_;

  std::shared_mutex pins_mutex_;
  std::map<std::string, const PinnedFunction*, std::less<>> pins_;

  std::once_flag stopping_;
  std::thread thread_;
};

template <class Work>
auto Core::on_loop(Work work) {
  // An exception is carried as data, and thrown anew on the caller's thread.
  using Outcome = std::variant<decltype(work()), AnyFuture::State::Failure>;
  const auto promise = std::make_shared<std::promise<Outcome>>();
  std::future<Outcome> answer = promise->get_future();
  {
    const std::lock_guard lock(mutex_);
    require_open();
    loop_.post([promise, &work] {
      try {
        promise->set_value(work());
      } catch (const Error& error) {
        promise->set_value(AnyFuture::State::Failure{error.kind(), error.what()});
      } catch (const std::exception& error) {
        promise->set_value(AnyFuture::State::Failure{ErrorKind::cancelled, error.what()});
        throw;
      }
    });
  }
  Outcome outcome = answer.get();
  if (const auto* failure = std::get_if<1>(&outcome)) {
    raise(failure->kind, failure->message);
  }
  return std::get<0>(std::move(outcome));
}

template <class Ready>
bool Core::await(std::unique_lock<std::mutex>& lock, Time deadline, const Ready& ready) {
  while (!changed_.wait_until(lock, std::min(deadline, Clock::now() + bounds::tick), [&] {
    return closed_ || ready();
  }) && Clock::now() < deadline) {
    lock.unlock();
    driver::Interruptible::check();
    lock.lock();
  }
  return !closed_ && ready();
}

}  // namespace callsign::detail
