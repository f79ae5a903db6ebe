#include "node.hpp"

#include "builds.hpp"
#include "dispatch/dispatcher.hpp"
#include "environment.hpp"
#include "executor_process.hpp"
#include "observers.hpp"
#include "os/allotment.hpp"
#include "os/host.hpp"
#include "os/process_table.hpp"
#include "sessions.hpp"
#include "store/storage.hpp"
#include "transport/interfaces.hpp"

#include <fmt/core.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <set>
#include <thread>

namespace callsign::worker {
namespace {

/// How long a drained worker waits for drivers to take their last answers.
constexpr std::chrono::seconds farewell_time{3};
/// How long a stopping worker waits for Python's resource trackers to clean up.
constexpr std::chrono::seconds tracker_time{3};
constexpr std::chrono::milliseconds poll_interval{1};

wire::Capacity capacity_for(const NodeSettings& settings) {
  return {settings.cpus, settings.cpus * bounds::max_calls_per_cpu, bounds::credit_bytes,
          os::Allotment::detect().memory_bytes, settings.resources};
}

ObjectStore::Settings store_settings(const NodeSettings& settings) {
  const auto descriptors = static_cast<std::size_t>(::sysconf(_SC_OPEN_MAX));
  return {os::host_name(), settings.store_bytes,
          std::min(bounds::max_mapped_objects, descriptors / 2)};
}

/// Wires the Dispatcher to sockets, processes, signals and the clock.
class Node final : Dispatcher::Effects, Sessions::Listener {
 public:
  Node(const NodeSettings& settings, const transport::ClusterKey& key, Log& log,
       const NodeHooks& hooks)
      : settings_(settings),
        capacity_(capacity_for(settings)),
        log_(log),
        hooks_(hooks),
        loop_([this](const std::string& problem) { recover(problem); }),
        network_(loop_, key),
        on_child_(loop_.on_signals({SIGCHLD}, [this] { reap(); })),
        // A repeated SIGTERM doesn't hurry the drain, since Slurm sends two as a job ends.
        on_sigterm_(loop_.on_signals({SIGTERM}, [this] { drain(settings_.drain_time); })),
        on_sigint_(loop_.on_signals({SIGINT}, [this] { on_ctrl_c(); })),
        on_tick_(loop_.every(bounds::tick, [this] { tick(); })),
        observers_(log, settings.store_bytes),
        jobs_(settings.jobs, key, loop_, log),
        storage_(
            store_settings(settings), settings.spill_directory, capacity_.max_payload_bytes,
            network_, log,
            [this](DriverId driver, wire::Message&& message) { send(driver, std::move(message)); }),
        dispatcher_({os::host_name(), capacity_, settings.max_calls, settings.gpus}, *this,
                    storage_.store()),
        health_(loop_, [this] { sessions_->welcome_waiting(); }),
        builds_(settings.sources, settings.cpus, dispatcher_, health_, log,
                [this](const std::string& problem) { load_ended(problem); }) {}

  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;

  ~Node() override {
    wanting_output_.clear();
    executors_.clear();
    jobs_.stop();
    const Time deadline = Clock::now() + tracker_time;
    while (kill_orphans(Clock::now() < deadline) || builds_.still_reading()) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
  }

  void run(std::vector<Snapshot> snapshots) {
    dispatcher_.advance(Clock::now());
    builds_.load(std::move(snapshots));
    while (!stopped_) {
      loop_.run_one();
      try {
        if (sessions_) {
          settle();
        }
      } catch (const std::exception& error) {
        recover(error.what());
      }
      has_read_clock_ = false;
    }
    let_executors_exit();
    if (fatal_) {
      std::rethrow_exception(fatal_);
    }
    if (!failure_.empty()) {
      throw BadFile(failure_);
    }
  }

 private:
  /// Handles an exception that nothing else caught. A call may now never be answered, so this drops
  /// the drivers, which reconnect and resend their calls.
  void recover(const std::string& problem) {
    if (sessions_) {
      log_.pass_on("the worker has met an error, and goes on: " + problem + "\n");
      sessions_->drop_all("it met an error: " + problem);
    } else {
      give_up(problem);
    }
  }

  /// Kills busy executors and waits for idle ones to exit. It polls, since the loop has stopped.
  void let_executors_exit() {
    std::erase_if(executors_, [](const auto& entry) { return !entry.second.is_idle(); });
    for (auto& [id, executor] : executors_) {
      executor.dismiss();
    }
    while (!executors_.empty()) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
      for (auto entry = executors_.begin(); entry != executors_.end();) {
        entry->second.read_output();
        entry->second.tick();
        entry = entry->second.poll_exit() ? executors_.erase(entry) : std::next(entry);
      }
    }
  }

  /// Acts on whatever the last event changed.
  void settle() {
    do {
      dispatcher().dispatch();
      for (auto& [id, executor] : executors_) {
        executor.wake();
        if (!on_poll_ && (executor.has_several_orders() || dispatcher_.has_open_runs())) {
          on_poll_ = loop_.every(poll_interval, [this] { poll_results(); });
        }
      }
    } while (storage_.peers().flush() || sessions_->flush() || has_room_again());
    pause_or_resume_output();
    if (dispatcher_.draining() && dispatcher_.idle()) {
      // Results that are still going out get the rest of the drain's time.
      const bool all_told =
          sessions_->send_goodbyes(failure_.empty() ? "it was told to stop" : failure_);
      leave_by_ = std::min(
          leave_by_,
          (all_told ? Clock::now() : std::max(Clock::now(), dispatcher_.drain_deadline())) +
              farewell_time);
      stopped_ = stopped_ || sessions_->size() == 0 || Clock::now() >= leave_by_;
    }
  }

  /// Reads results that an executor wrote without waking the node, in case its next task is long.
  void poll_results() {
    bool goes_on = dispatcher_.has_open_runs();
    for (auto& [id, executor] : executors_) {
      executor.read_reports();
      goes_on = goes_on || executor.has_several_orders();
    }
    if (!goes_on) {
      on_poll_.reset();
    }
  }

  /// Whether a congested driver's unsent bytes have just dropped below the limit.
  bool has_room_again() {
    return std::erase_if(congested_, [&](DriverId driver) {
             return sessions_->unsent_bytes(driver) < bounds::max_unsent_result_bytes;
           }) > 0;
  }

  Dispatcher& dispatcher() {
    if (!std::exchange(has_read_clock_, true)) {
      dispatcher_.advance(Clock::now());
    }
    return dispatcher_;
  }

  void tick() {
    if (settings_.owner != 0 && ::getppid() != settings_.owner) {
      stopped_ = true;
      return;
    }
    builds_.tick();
    if (sessions_) {
      for (auto& [id, executor] : executors_) {
        executor.tick();
      }
      sessions_->tick();
      storage_.peers().tick();
      jobs_.tick();
      dispatcher().tick();
      if (dispatcher_.cannot_load() && failure_.empty()) {
        give_up("cannot start any executor; the worker's log says why");
      }
      if (!dispatcher_.draining()) {
        check_lifetime();
      }
    }
  }

  void check_lifetime() {
    const bool has_drivers = sessions_->size() > observers_.sessions().size();
    try {
      const std::string reason =
          jobs_.has_served_its_job()
              ? "the job that it was launched for has ended"
              : hooks_.tick({std::max(dispatcher_.last_busy(), jobs_.last_busy()), has_drivers});
      if (!reason.empty()) {
        log_.note("stopping, since " + reason);
        drain(settings_.drain_time);
      }
    } catch (const std::exception&) {
      fatal_ = std::current_exception();
      stopped_ = true;
    }
  }

  /// A second Ctrl-C cuts the drain short. An owned worker gets SIGINT only from its owner, and
  /// stops at once.
  void on_ctrl_c() {
    const bool is_hurried =
        settings_.owner != 0 ||
        (dispatcher_.draining() && Clock::now() - drain_began_at_ >= bounds::signal_echo_time);
    drain(is_hurried ? Duration() : settings_.drain_time);
  }

  void drain(Duration grace) {
    stopped_ = stopped_ || !sessions_;
    if (sessions_ && !dispatcher_.draining()) {
      drain_began_at_ = Clock::now();
      hooks_.draining();
      log_.note("draining");
    }
    dispatcher().drain(grace);
    jobs_.drain(dispatcher_.drain_deadline());
    for (auto& [id, executor] : executors_) {
      executor.flag_draining();
    }
  }

  void give_up(const std::string& reason) {
    failure_ = failure_.empty() ? reason : failure_;
    drain(settings_.drain_time);
  }

  void on_report(ExecutorId id, const Report& report, wire::Payload&& payload) {
    if (report.kind == Report::Kind::load_failed) {
      load_problems_[id] = os::as_text(payload.contiguous().bytes());
      return;
    }
    if (report.kind == Report::Kind::variant_in_use) {
      return builds_.note_variant_in_use(std::string(os::as_text(payload.contiguous().bytes())));
    }
    if (report.kind == Report::Kind::ready && builds_.awaits(dispatcher().image_of(id))) {
      builds_.image_loaded(dispatcher_.image_of(id), payload);
    }
    dispatcher().executor_reported(id, report, std::move(payload));
  }

  void on_output(ExecutorId id, std::string_view lines) {
    if (const std::optional<Dispatcher::Owner> owner = dispatcher_.owner_of_output(id)) {
      log_.note_output(owner->task, lines);
      relay(id, *owner, lines);
    } else {
      log_.pass_on(lines);
    }
  }

  /// A task that prints faster than its driver reads has to wait, as it would at any pipe.
  void relay(ExecutorId id, const Dispatcher::Owner& owner, std::string_view lines) {
    if (!wanting_output_.contains(owner.driver)) {
      return;
    }
    sessions_->send(owner.driver, wire::Printed{owner.task + " on " + host_, std::string(lines)});
    if (is_behind_with_output(owner.driver)) {
      paused_output_.emplace(id, owner.driver);
    }
  }

  bool is_behind_with_output(DriverId driver) const {
    return wanting_output_.contains(driver) &&
           sessions_->unsent_bytes(driver) >= bounds::max_unwritten_log_bytes;
  }

  void pause_or_resume_output() {
    std::erase_if(paused_output_, [this](const auto& entry) {
      const auto executor = executors_.find(entry.first);
      const bool stays = executor != executors_.end() && is_behind_with_output(entry.second);
      if (executor != executors_.end()) {
        executor->second.watch_output(loop_, !stays);
      }
      return !stays;
    });
  }

  /// A reload requested during a load waits for the next one, since the files may have changed.
  void reload_for(DriverId driver) {
    if (reload_next_.size() >= bounds::max_waiting_reloads) {
      throw LimitExceeded("too many reloads are waiting");
    }
    reload_next_.push_back(driver);
    start_reload();
  }

  void start_reload() {
    if (!builds_.loading() && !reload_next_.empty()) {
      reloading_for_ = std::exchange(reload_next_, {});
      builds_.load_from_disk();
    }
  }

  void load_ended(const std::string& problem) {
    if (sessions_) {
      log_.note(problem.empty() ? "reloaded" : "cannot reload: " + problem);
      for (const DriverId driver : std::exchange(reloading_for_, {})) {
        if (problem.empty()) {
          dispatcher_.driver_reloaded(driver);
        }
        send(driver,
             wire::Reloaded{problem, problem.empty() ? builds_.catalog() : wire::Payload()});
      }
      for (const DriverId observer :
           problem.empty() ? observers_.sessions() : std::set<DriverId>()) {
        send(observer, wire::Reloaded{"", builds_.catalog()});
      }
      start_reload();
    } else if (problem.empty()) {
      start_serving();
    } else {
      give_up(problem);
    }
  }

  void start_serving() {
    try {
      sessions_.emplace(network_, settings_.endpoint.listen, capacity_,
                        static_cast<Sessions::Listener&>(*this), log_);
      if (settings_.bulk_port) {
        sessions_->listen_for_bulk(*settings_.bulk_port);
      }
      transport::Address address = settings_.endpoint.advertised;
      address.port = address.port != 0 ? address.port : sessions_->port();
      sessions_->listen_locally(address.text());
      jobs_.serve(hooks_.serving(address));
    } catch (const std::exception&) {
      fatal_ = std::current_exception();
      stopped_ = true;
    }
  }

  void reap() {
    for (auto entry = executors_.begin(); entry != executors_.end();) {
      auto& [id, executor] = *entry++;
      if (const std::optional<std::string> how = executor.poll_exit()) {
        executor_ended(id, *how, executor.loading_module());
      }
    }
    if (!builds_.reading()) {
      kill_orphans(true);
    }
  }

  void executor_ended(ExecutorId id, const std::string& how, std::size_t last_module) {
    const ImageId image = dispatcher().image_of(id);
    const auto& modules = builds_.snapshot(image).setup.modules;
    const auto reported = load_problems_.extract(id);
    const std::string problem =
        reported ? reported.mapped()
                 : fmt::format("cannot load the module {}: its process {}",
                               modules[std::min(last_module, modules.size() - 1)].origin.path, how);
    dispatcher_.executor_exited(id, how);
    executors_.erase(id);
    if (builds_.awaits(image)) {
      builds_.fail(problem);
    } else if (dispatcher_.cannot_load()) {
      give_up(problem);
    }
  }

  /// Kills dead executors' descendants, which become our children. Returns whether there were any.
  bool kill_orphans(bool spares_trackers) {
    bool found = false;
    for (const pid_t child : os::children_of(::getpid())) {
      if (std::ranges::none_of(executors_,
                               [&](const auto& entry) { return entry.second.pid() == child; }) &&
          std::ranges::find(inherited_, child) == inherited_.end() && !jobs_.has_process(child)) {
        if (os::kill_tree(child) && !spares_trackers) {
          ::kill(child, SIGKILL);
        }
        ::waitpid(child, nullptr, WNOHANG);
        found = true;
      }
    }
    return found;
  }

  // Sessions::Listener

  void prepare_welcome() override { health_.start(); }

  wire::Welcome joined(DriverId driver, const wire::Hello& hello) override {
    if (hello.is_worker) {
      fetchers_.insert(driver);
      return {.worker = settings_.id, .host = os::host_name()};
    }
    if (hello.is_observer) {
      observers_.joined(driver);
    } else if (dispatcher_.draining()) {
      throw Unreachable("it is stopping");
    } else {
      dispatcher().driver_joined(driver, hello);
    }
    if (hello.wants_output) {
      wanting_output_.insert(driver);
    }
    return {0,
            settings_.id,
            os::host_name(),
            static_cast<std::uint32_t>(::getpid()),
            capacity_,
            builds_.catalog(),
            hello.is_observer ? wire::Load() : dispatcher_.load_for(driver),
            dispatcher_.variants().names(),
            health_.latest()};
  }

  void received(DriverId driver, wire::Message&& message) override {
    if (fetchers_.contains(driver)) {
      if (!std::holds_alternative<wire::Fetch>(message)) {
        throw BadMessage("a worker may only fetch from another");
      }
      storage_.store().receive(driver, message);
    } else if (observers_.sessions().contains(driver)) {
      answer(driver, message);
    } else if (auto* backlog = std::get_if<wire::Backlog>(&message)) {
      observers_.keep_backlog(driver, std::move(backlog->value));
    } else if (std::holds_alternative<wire::Shutdown>(message)) {
      drain(std::min<Duration>(bounds::shutdown_grace, settings_.drain_time));
    } else if (std::holds_alternative<wire::Reload>(message)) {
      reload_for(driver);
    } else {
      dispatcher().receive(driver, std::move(message));
    }
  }

  void answer(DriverId observer, const wire::Message& message) {
    const auto* question = std::get_if<wire::Question>(&message);
    if (question == nullptr) {
      throw BadMessage("an observer may only ask questions");
    }
    if (sessions_->unsent_bytes(observer) >= bounds::max_unsent_result_bytes) {
      throw LimitExceeded("the observer keeps asking, but doesn't read the answers");
    }
    if (question->value.empty()) {
      return send(observer, observers_.answer(*question, dispatcher()));
    }
    jobs_.answer(*question, [this, observer](wire::Answer&& answer) {
      if (observers_.sessions().contains(observer)) {
        send(observer, std::move(answer));
      }
    });
  }

  void arriving(DriverId driver, wire::ObjectName name, wire::Payload unfinished) override {
    if (!fetchers_.contains(driver)) {
      storage_.store().arriving(driver, name, std::move(unfinished));
    }
  }

  std::size_t stored_objects() override { return storage_.store().size(); }

  void left(DriverId driver) override {
    std::erase(reloading_for_, driver);
    std::erase(reload_next_, driver);
    wanting_output_.erase(driver);
    if (!observers_.left(driver) && fetchers_.erase(driver) == 0) {
      dispatcher().driver_left(driver);
    }
  }

  // Dispatcher::Effects

  void send(DriverId driver, wire::Message&& message) override {
    const auto* failure = std::get_if<wire::Failure>(&message);
    if (failure != nullptr && failure->kind != ErrorKind::cancelled) {
      log_.note(fmt::format("task {} failed: {}", static_cast<std::uint64_t>(failure->attempt.task),
                            failure->message));
    }
    sessions_->send(driver, std::move(message));
  }

  std::uint64_t unsent_bytes(DriverId driver) override {
    const std::uint64_t bytes = sessions_->unsent_bytes(driver);
    if (bytes >= bounds::max_unsent_result_bytes) {
      congested_.insert(driver);
    }
    return bytes;
  }

  bool start(ExecutorId id, ImageId image, const ExecutorResources& allotted,
             const wire::Rank* rank) override {
    const ExecutorProcess::Plan plan{builds_.snapshot(image), allotted.cpus,
                                     environment_for(allotted, settings_.gpus, rank)};
    try {
      executors_.try_emplace(
          id, loop_, plan,
          ExecutorProcess::Receive{[this, id](const Report& report, wire::Payload&& payload) {
                                     on_report(id, report, std::move(payload));
                                   },
                                   [this, id](wire::Request&& request) {
                                     dispatcher().executor_requested(id, std::move(request));
                                   }},
          [this, id](std::string_view lines) { on_output(id, lines); });
      return true;
    } catch (const std::system_error& error) {
      log_.pass_on(fmt::format("cannot start an executor: {}\n", error.what()));
      return false;
    }
  }

  std::optional<Dispatcher::Ticket> assign(ExecutorId id, const wire::Call& call,
                                           std::span<const wire::Payload> stored,
                                           bool ahead) override {
    return executors_.at(id).assign(call, stored, ahead);
  }

  bool revoke(ExecutorId id, Dispatcher::Ticket ticket) override {
    return executors_.at(id).revoke(ticket);
  }
  std::uint32_t revoke_rows(ExecutorId id, Dispatcher::Ticket ticket) override {
    return executors_.at(id).revoke_rows(ticket);
  }
  void flag_cancelled(ExecutorId id, Dispatcher::Ticket ticket) override {
    executors_.at(id).flag_cancelled(ticket);
  }
  void flag_suspended(ExecutorId id, Dispatcher::Ticket ticket) override {
    executors_.at(id).flag_suspended(ticket);
  }
  bool has_noticed(ExecutorId id, Dispatcher::Ticket ticket) override {
    return executors_.at(id).has_noticed(ticket);
  }
  std::string recent_output(ExecutorId id) override { return executors_.at(id).recent_output(); }
  void confirm_checkpoint(ExecutorId id) override { executors_.at(id).confirm_checkpoint(); }
  void item_taken(ExecutorId id, Dispatcher::Ticket ticket) override {
    executors_.at(id).item_taken(ticket);
  }
  void reply(ExecutorId id, wire::Reply&& reply) override {
    executors_.at(id).reply(std::move(reply));
  }
  std::uint16_t free_port() override { return transport::free_port(); }
  std::uint64_t memory_bytes(ExecutorId id, Dispatcher::Ticket ticket) override {
    return executors_.at(id).memory_bytes(ticket);
  }
  void dismiss(ExecutorId id) override { executors_.at(id).dismiss(); }
  void kill(ExecutorId id) override { executors_.at(id).kill(); }
  void forget(ImageId image) override { builds_.forget(image); }

  const NodeSettings& settings_;
  std::string host_ = os::host_name();
  wire::Capacity capacity_;
  Log& log_;
  const NodeHooks& hooks_;
  /// Children of a shell that exec'd this program, such as a `tee` on its output. Never killed.
  std::vector<pid_t> inherited_ = os::children_of(::getpid());

  transport::EventLoop loop_;
  transport::Network network_;
  transport::EventLoop::Subscription on_child_;
  transport::EventLoop::Subscription on_sigterm_;
  transport::EventLoop::Subscription on_sigint_;
  transport::EventLoop::Subscription on_tick_;
  transport::EventLoop::Subscription on_poll_;
  std::map<ExecutorId, ExecutorProcess> executors_;
  std::optional<Sessions> sessions_;  ///< Empty until the modules have loaded.
  std::set<DriverId> congested_;
  std::set<DriverId> wanting_output_;
  /// Maps each executor whose output is paused to the driver that must catch up first.
  std::map<ExecutorId, DriverId> paused_output_;
  std::set<DriverId> fetchers_;  ///< The sessions of other workers.
  std::vector<DriverId> reloading_for_;
  std::vector<DriverId> reload_next_;

  std::map<ExecutorId, std::string> load_problems_;
  std::string failure_;
  /// The exception that stopped the node, from starting to serve or from a hook.
  std::exception_ptr fatal_;
  Time drain_began_at_{};
  Time leave_by_ = Time::max();
  /// The clock is read once for each batch of events.
  bool has_read_clock_ = false;
  bool stopped_ = false;
  Observers observers_;
  JobHost jobs_;
  Storage storage_;
  Dispatcher dispatcher_;
  HealthCheck health_;
  Builds builds_;
};

}  // namespace

void run_node(const NodeSettings& settings, std::vector<Snapshot> snapshots,
              const transport::ClusterKey& key, Log& log, const NodeHooks& hooks) {
  ::prctl(PR_SET_CHILD_SUBREAPER, 1);
  Node(settings, key, log, hooks).run(std::move(snapshots));
}

}  // namespace callsign::worker
