#include "node/node.hpp"

#include "node/dispatcher.hpp"
#include "node/executor_process.hpp"
#include "node/sessions.hpp"
#include "os/host.hpp"
#include "os/process_table.hpp"
#include "text/digest.hpp"
#include "text/wording.hpp"

#include <fmt/core.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <set>

namespace callsign::worker {
namespace {

/// How long a drained worker waits for drivers to take their last answers.
constexpr std::chrono::seconds farewell_time{3};

wire::Capacity capacity_for(std::uint32_t cpus) {
  return {cpus, cpus * bounds::max_calls_per_cpu, bounds::credit_bytes,
          os::physical_memory_bytes()};
}

/// Wires the Dispatcher to sockets, processes, signals and the clock.
class Node final : Dispatcher::Effects, Sessions::Listener {
 public:
  Node(const NodeSettings& settings, Snapshot snapshot, const transport::ClusterKey& key, Log& log,
       const NodeHooks& hooks)
      : settings_(settings),
        capacity_(capacity_for(settings.cpus)),
        snapshot_(std::move(snapshot)),
        log_(log),
        hooks_(hooks),
        network_(loop_, key),
        on_child_(loop_.on_signals({SIGCHLD}, [this] { reap(); })),
        on_stop_(loop_.on_signals({SIGTERM, SIGINT}, [this] { on_stop_signal(); })),
        on_tick_(loop_.every(bounds::tick, [this] { tick(); })),
        dispatcher_({os::host_name(), capacity_, settings.max_calls}, *this) {}

  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;

  ~Node() override {
    executors_.clear();
    while (kill_orphans(0)) {
    }
  }

  void run() {
    while (!stopped_) {
      loop_.run_one();
      if (sessions_) {
        settle();
      }
    }
    if (!failure_.empty()) {
      throw BadFile(failure_);
    }
  }

 private:
  /// Acts on whatever the last event changed.
  void settle() {
    do {
      dispatcher().dispatch();
      for (auto& [id, executor] : executors_) {
        executor.wake();
      }
    } while (sessions_->flush() || has_room_again());
    if (dispatcher_.draining() && dispatcher_.idle()) {
      // Results that are still going out get the rest of the drain's time.
      const bool all_told = sessions_->wind_up(failure_.empty() ? "it was told to stop" : failure_);
      leave_by_ = std::min(
          leave_by_,
          (all_told ? Clock::now() : std::max(Clock::now(), dispatcher_.drain_deadline())) +
              farewell_time);
      stopped_ = stopped_ || sessions_->empty() || Clock::now() >= leave_by_;
    }
  }

  /// A driver that had too much unread may have had some of it sent just now.
  bool has_room_again() {
    return std::erase_if(congested_, [&](DriverId driver) {
             return sessions_->unsent_bytes(driver) < bounds::max_unsent_result_bytes;
           }) > 0;
  }

  Dispatcher& dispatcher() {
    dispatcher_.advance(Clock::now());
    return dispatcher_;
  }

  void tick() {
    if (settings_.owner != 0 && ::getppid() != settings_.owner) {
      stopped_ = true;
    } else if (sessions_) {
      for (auto& [id, executor] : executors_) {
        executor.read_reports();
      }
      sessions_->tick();
      dispatcher().tick();
      if (dispatcher_.cannot_load() && failure_.empty()) {
        give_up("cannot start any executor; the worker's log says why");
      }
    } else if (Clock::now() > load_by_) {
      give_up("the modules did not load within " + describe_duration(bounds::load_time));
    }
  }

  void on_stop_signal() {
    // A second signal cuts the wait short.
    drain(dispatcher_.draining() ? Duration() : settings_.drain_time);
  }

  void drain(Duration grace) {
    stopped_ = stopped_ || !sessions_;
    if (!dispatcher_.draining()) {
      hooks_.draining();
      log_.note("draining");
    }
    dispatcher().drain(grace);
    for (auto& [id, executor] : executors_) {
      executor.flag_draining();
    }
  }

  void give_up(const std::string& reason) {
    failure_ = failure_.empty() ? reason : failure_;
    drain(settings_.drain_time);
  }

  void on_report(ExecutorId id, const Report& report, wire::Payload payload) {
    if (report.kind == Report::Kind::load_failed) {
      load_problem_ = os::as_text(payload.contiguous().bytes());
      return;
    }
    if (report.kind == Report::Kind::ready && !sessions_) {
      start_serving(payload);
    }
    dispatcher().executor_reported(id, report, std::move(payload));
  }

  void start_serving(const wire::Payload& catalog) {
    std::vector<std::string> names;
    for (const CatalogEntry& entry : decode_catalog(catalog)) {
      names.push_back(entry.signature.name);
    }
    dispatcher_.set_functions(names);
    catalog_ = catalog;
    snapshot_.setup.catalog_digest = digest({os::as_text(catalog.contiguous().bytes())});
    sessions_.emplace(network_, settings_.listen, capacity_,
                      static_cast<Sessions::Listener&>(*this), log_);
    hooks_.serving(sessions_->port());
  }

  void reap() {
    for (auto entry = executors_.begin(); entry != executors_.end();) {
      auto& [id, executor] = *entry++;
      if (const std::optional<std::string> how = executor.poll_exit()) {
        const std::size_t module =
            std::min(executor.loading_module(), snapshot_.modules.size() - 1);
        executor_ended(id, *how, snapshot_.setup.modules[module].origin.path);
      }
    }
    kill_orphans(WNOHANG);
  }

  void executor_ended(ExecutorId id, const std::string& how, const std::string& last_module) {
    dispatcher().executor_exited(id, how);
    executors_.erase(id);
    const std::string problem = std::exchange(load_problem_, "");
    if (!sessions_ || dispatcher_.cannot_load()) {
      give_up(!problem.empty()
                  ? problem
                  : fmt::format("cannot load the module {}: its process {}", last_module, how));
    }
  }

  /// What a dead executor had started becomes our child. Returns whether there was any.
  bool kill_orphans(int wait_flags) {
    bool found = false;
    for (const pid_t child : os::children_of(::getpid())) {
      if (std::none_of(executors_.begin(), executors_.end(),
                       [&](const auto& entry) { return entry.second.pid() == child; }) &&
          std::find(inherited_.begin(), inherited_.end(), child) == inherited_.end()) {
        os::kill_tree(child);
        ::waitpid(child, nullptr, wait_flags);
        found = true;
      }
    }
    return found;
  }

  // Sessions::Listener

  wire::Welcome joined(DriverId driver) override {
    if (dispatcher_.draining()) {
      throw Unreachable("it is stopping");
    }
    dispatcher().driver_joined(driver);
    return {0,
            settings_.id,
            os::host_name(),
            static_cast<std::uint32_t>(::getpid()),
            capacity_,
            catalog_,
            dispatcher_.load_for(driver)};
  }

  void received(DriverId driver, wire::Message&& message) override {
    if (std::holds_alternative<wire::Shutdown>(message)) {
      drain(std::min<Duration>(bounds::shutdown_grace, settings_.drain_time));
    } else {
      dispatcher().receive(driver, std::move(message));
    }
  }

  void left(DriverId driver) override { dispatcher().driver_left(driver); }

  // Dispatcher::Effects

  void send(DriverId driver, wire::Message&& message) override {
    sessions_->send(driver, std::move(message));
  }

  std::uint64_t unsent_bytes(DriverId driver) override {
    const std::uint64_t bytes = sessions_->unsent_bytes(driver);
    if (bytes >= bounds::max_unsent_result_bytes) {
      congested_.insert(driver);
    }
    return bytes;
  }

  bool start(ExecutorId id) override {
    try {
      executors_.try_emplace(id, loop_, snapshot_, log_,
                             [this, id](const Report& report, wire::Payload payload) {
                               on_report(id, report, std::move(payload));
                             });
      return true;
    } catch (const std::system_error& error) {
      if (!sessions_) {
        throw;
      }
      log_.note(fmt::format("cannot start another executor: {}", error.what()));
      return false;
    }
  }

  std::optional<Dispatcher::Ticket> assign(ExecutorId id, const wire::Call& call,
                                           bool ahead) override {
    return executors_.at(id).assign(call, ahead);
  }

  bool revoke(ExecutorId id, Dispatcher::Ticket ticket) override {
    return executors_.at(id).revoke(ticket);
  }
  void flag_cancelled(ExecutorId id, Dispatcher::Ticket ticket) override {
    executors_.at(id).flag_cancelled(ticket);
  }
  void confirm_checkpoint(ExecutorId id) override { executors_.at(id).confirm_checkpoint(); }
  std::uint64_t memory_bytes(ExecutorId id, Dispatcher::Ticket ticket) override {
    return executors_.at(id).memory_bytes(ticket);
  }
  void kill(ExecutorId id) override { executors_.at(id).kill(); }

  const NodeSettings& settings_;
  wire::Capacity capacity_;
  Snapshot snapshot_;
  Log& log_;
  const NodeHooks& hooks_;
  /// Children of a shell that exec'd this program, such as a `tee` on its output. Not ours to kill.
  std::vector<pid_t> inherited_ = os::children_of(::getpid());

  transport::EventLoop loop_;
  transport::Network network_;
  transport::EventLoop::Subscription on_child_;
  transport::EventLoop::Subscription on_stop_;
  transport::EventLoop::Subscription on_tick_;
  std::map<ExecutorId, ExecutorProcess> executors_;
  std::optional<Sessions> sessions_;  ///< Once the first executor has loaded the modules.
  std::set<DriverId> congested_;
  wire::Payload catalog_;

  std::string load_problem_;
  std::string failure_;
  Time load_by_ = Clock::now() + bounds::load_time;
  Time leave_by_ = Time::max();
  bool stopped_ = false;
  Dispatcher dispatcher_;
};

}  // namespace

void run_node(const NodeSettings& settings, Snapshot snapshot, const transport::ClusterKey& key,
              Log& log, const NodeHooks& hooks) {
  ::prctl(PR_SET_CHILD_SUBREAPER, 1);
  snapshot.setup.cpus = settings.cpus;
  Node(settings, std::move(snapshot), key, log, hooks).run();
}

}  // namespace callsign::worker
