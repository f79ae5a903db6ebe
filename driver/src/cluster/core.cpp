#include "cluster/core.hpp"

#include "os/host.hpp"
#include "text/digest.hpp"
#include "text/utf8.hpp"
#include "text/wording.hpp"

#include <fmt/core.h>
#include <unistd.h>

namespace callsign::detail {
namespace {

const DriverOptions& checked(const DriverOptions& options) {
  if (!(options.worker_timeout >= Seconds(1)) || !(driver::worker_wait_of(options) >= Seconds(0))) {
    throw BadOption("worker_timeout must be at least 1 s, and wait_for_worker can't be negative");
  }
  return options;
}

std::uint64_t random_identity() {
  std::uint64_t identity = 0;
  random_bytes(sizeof identity).copy(reinterpret_cast<char*>(&identity), sizeof identity);
  return identity | 1U;
}

}  // namespace

Core::Core(const transport::ClusterKey& key, driver::WorkerSource source,
           const DriverOptions& options, std::shared_ptr<void> workers, Purpose purpose)
    : options_(checked(options)),
      owned_(std::move(workers)),
      identity_(random_identity()),
      public_id_(to_hex(random_bytes(sizeof identity_))),
      timeline_(options.timeline.empty()
                    ? nullptr
                    : std::make_unique<driver::Timeline>(
                          options.timeline, [this](const std::string& text) { notice(text); })),
      directory_(source.directory),
      loop_([this](const std::string& problem) { break_down(problem); }),
      scheduler_(options, identity_, *this, timeline_.get()) {
  wire::Hello hello{.driver = fmt::format("{} on {}", ::getpid(), mend_utf8(os::host_name())),
                    .is_observer = purpose == Purpose::observing,
                    .wants_output = options.show_output,
                    .wants_timings = timeline_ != nullptr};
  connections_.emplace(loop_, key, std::move(source), std::move(hello),
                       driver::to_duration(options.worker_timeout), *segments_,
                       static_cast<driver::Connections::Listener&>(*this));
  services_->to_loop = [this](FutureServices::Work work) {
    loop_.post([this, work = std::move(work)] {
      take_inbox();
      work(scheduler());
    });
  };
  services_->attend = [this](const AnyFuture::State& future, std::optional<Duration> limit) {
    attend(future, limit);
  };
  thread_ = std::thread([this] { run(); });
}

void Core::require_open() const {
  if (closed_) {
    throw Cancelled("the cluster is closed" + (failure_.empty() ? "" : ", since " + failure_));
  }
}

void Core::publish_census() {
  if (std::exchange(published_census_, connections_->census()) != connections_->census()) {
    const std::lock_guard lock(mutex_);
    census_ = published_census_;
    has_local_workers_ = census_.local > 0;
    changed_.notify_all();
  }
}

std::size_t Core::meet_workers(Duration patience) {
  const auto [look, is_stalled] = on_loop([this] {
    const std::uint64_t number = connections_->discovery().look();
    publish_census();
    return std::pair(number, connections_->discovery().is_stalled());
  });
  std::unique_lock lock(mutex_);
  const auto has_looked = [this, number = look] { return census_.looks_ended >= number; };
  // With a worker to go on with, a file server that has stalled holds nothing up.
  await(lock, Clock::now() + std::chrono::seconds(is_stalled ? 0 : 2), has_looked);
  await(lock, Time::max(), [&] { return has_looked() || census_.joined > 0; });
  await(lock, Time::max(), [this] { return census_.undecided == 0 || census_.joined > 0; });
  await(lock, Clock::now() + patience, [this] { return census_.undecided == 0; });
  return census_.joined;
}

void Core::require_worker(Duration limit) {
  {
    ++threads_wanting_worker_;
    const std::shared_ptr<void> counted(nullptr, [this](void*) { --threads_wanting_worker_; });
    std::unique_lock lock(mutex_);
    await(lock, Time::max(), [this] { return census_.joined > 0 || !census_.more_can_come; });
    if (await(lock, Clock::now() + limit, [this] { return census_.joined > 0; })) {
      return;
    }
  }
  on_loop([this]() -> bool { connections_->explain_absence(); });
}

void Core::require_worker_or_pool(Duration limit) {
  if (!expects_workers()) {
    require_worker(limit);
  }
}

bool Core::expects_workers() {
  const std::lock_guard lock(mutex_);
  return census_.more_can_come;
}

driver::Scheduler::Room Core::room_for(const Cluster& cluster, const PinnedFunction& function) {
  Core& core = of(cluster);
  const driver::TaskOptions options = driver::TaskOptions::from(cluster.options_, function);
  return core.on_loop([&] { return core.scheduler_.room_for(function, options); });
}

const PinnedFunction* Core::pinned(std::string_view name) {
  const std::shared_lock lock(pins_mutex_);
  const auto found = pins_.find(name);
  return found != pins_.end() ? found->second : nullptr;
}

const PinnedFunction& Core::pin(std::string_view name) {
  if (const PinnedFunction* function = pinned(name)) {
    return *function;
  }
  {
    // Until then the workers disagree.
    std::unique_lock lock(mutex_);
    await(lock, Time::max(), [this] { return reloading_.empty(); });
  }
  // A worker that joined a moment ago may be the one that has it, or that disagrees.
  if (meet_workers(std::chrono::milliseconds(500)) == 0) {
    const Seconds wait = driver::worker_wait_of(options_);
    notice(expects_workers()
               ? fmt::format("{} waits for the pool's first worker", name)
               : fmt::format("{} waits up to {:g} s for a worker: no worker is connected", name,
                             wait.count()));
    require_worker(driver::to_duration(wait));
  }
  return *on_loop([&] {
    if (scheduler_.roster().empty()) {
      throw Unreachable(fmt::format("no worker can take {}: they are all stopping", name));
    }
    try {
      const PinnedFunction* function = &scheduler_.pin(name);
      const std::lock_guard lock(pins_mutex_);
      pins_.emplace(name, function);
      return function;
    } catch (const UnknownFunction& error) {
      const std::string absent = connections_->describe_absent();
      throw UnknownFunction(error.what() +
                            (absent.empty() ? "" : "\nbut not every worker answers:" + absent));
    }
  });
}

void Core::reload() {
  meet_workers();
  require_worker({});
  std::shared_ptr<ReloadProblems> problems;
  // One at a time, so that each answer is known to be to this one.
  while (!problems) {
    problems = on_loop([this] {
      const std::lock_guard lock(mutex_);
      if (!reloading_.empty()) {
        return std::shared_ptr<ReloadProblems>();
      }
      for (const driver::WorkerId worker : connections_->send_to_all(wire::Reload())) {
        reloading_[worker] = *connections_->id_of(worker);
      }
      return reload_problems_ = std::make_shared<ReloadProblems>();
    });
    std::unique_lock lock(mutex_);
    await(lock, Time::max(), [this] { return reloading_.empty(); });
    require_open();
  }
  std::vector<std::string> lines;
  for (const auto& [problem, workers] : *problems) {
    lines.push_back(fmt::format("{} did not reload ({}), and the old code keeps serving: {}",
                                counted(workers.size(), "worker"), abridge(join(workers), 80),
                                problem));
  }
  if (!lines.empty()) {
    throw BadFile(join(lines, "\n"));
  }
}

void Core::reload_answered(driver::WorkerId worker, const std::string& problem) {
  const std::scoped_lock lock(mutex_, pins_mutex_);
  const auto asked = reloading_.extract(worker);
  if (asked && !problem.empty()) {
    (*reload_problems_)[problem].push_back(asked.mapped());
  }
  if (asked && reloading_.empty()) {
    // After a failure only the old build is on every worker.
    if (reload_problems_->empty()) {
      scheduler_.unpin_all();
      pins_.clear();
    }
    changed_.notify_all();
  }
}

std::shared_ptr<AnyFuture::State> Core::hold(wire::Payload payload, bool by_content,
                                             std::optional<Value> known) {
  auto state = std::make_shared<AnyFuture::State>(services_, wire::TaskId{});
  state->set_known(std::move(known));
  if (payload.size() <= bounds::max_inlined_put_bytes) {
    state->phase = driver::Outcome::Phase::small;
    state->small_value = std::move(payload);
    return state;
  }
  const wire::ObjectName name =
      by_content ? wire::name_by_content(payload) : wire::ObjectName{identity_, ++tasks_made_};
  // The scheduler must know of it before any task does.
  on_loop([&] {
    scheduler_.objects().put(*state, name, std::move(payload));
    return true;
  });
  return state;
}

std::vector<WorkerInfo> Core::workers() {
  return on_loop([this] { return connections_->workers(); });
}

std::map<std::string, wire::Health> Core::health() {
  return on_loop([this] { return connections_->health(); });
}

std::vector<FunctionInfo> Core::functions() {
  return on_loop([this] { return scheduler_.roster().functions(); });
}

void Core::shut_down_workers() {
  on_loop([this] {
    connections_->send_to_all(wire::Shutdown());
    return true;
  });
}

void Core::send(driver::WorkerId worker, wire::Message&& message) {
  if (const auto* fetch = timeline_ ? std::get_if<wire::Fetch>(&message) : nullptr) {
    timeline_->fetching(fetch->name);
  }
  connections_->send(worker, std::move(message));
}

void Core::succeed(const driver::Receipt& receipt, driver::WorkerId worker, wire::Result&& result) {
  const bool is_stored = result.value.empty();
  const bool is_shared = receipt->phase != driver::Outcome::Phase::pending;
  if (is_stored) {
    note_stored_result(receipt);
  } else if (result.value.is_large() && !is_shared && attended_ != receipt.get()) {
    future_of(receipt).add_continuation(
        [unread = unread_results_](const AnyFuture& done) { unread->add(done.state_); });
  }
  outcomes_.emplace_back(
      receipt, AnyFuture::State::Success{std::move(result.value), result.run, result.attempt.number,
                                         connections_->id_of(worker), is_stored, is_shared});
}

void Core::fetched(const driver::Receipt& receipt, wire::Payload value, bool shared) {
  outcomes_.emplace_back(
      receipt, AnyFuture::State::Success{std::move(value), {}, 0, nullptr, false, shared});
}

void Core::item(const driver::Receipt& receipt, wire::Payload value) {
  future_of(receipt).add_item(std::move(value));
}

void Core::reported(const driver::Receipt& receipt, wire::Payload metrics) {
  future_of(receipt).add_report(std::move(metrics));
}

std::string Core::address_of(driver::WorkerId worker) { return connections_->address_of(worker); }

std::shared_ptr<void> Core::track(wire::ObjectName name) {
  return {
      nullptr, [services = services_, name](void* /*nothing*/) {
        services->post([name](driver::Scheduler& scheduler) { scheduler.objects().release(name); });
      }};
}

void Core::fail(const driver::Receipt& receipt, ErrorKind kind, const std::string& message) {
  outcomes_.emplace_back(receipt, AnyFuture::State::Failure{kind, message});
}

void Core::notice(const std::string& text) {
  services_->callbacks->post([text, options = options_] { driver::tell(options, text); });
}

void Core::joined(driver::WorkerId worker, const wire::Welcome& welcome) {
  scheduler().worker_joined(worker, welcome);
  output_.worker_joined(worker, welcome.host);
  if (!welcome.health.edited.empty() && !std::exchange(has_told_of_edits_, true)) {
    const bool is_one = welcome.health.edited.find(", ") == std::string::npos;
    notice(fmt::format(
        "{} {} changed on {} since the worker's last load; edits take effect at `callsign reload`",
        welcome.health.edited, is_one ? "has" : "have", welcome.host));
  }
}

void Core::received(driver::WorkerId worker, wire::Message&& message) {
  if (timeline_) {
    timeline_->heard(message);
  }
  if (const auto* reloaded = std::get_if<wire::Reloaded>(&message)) {
    scheduler().receive(worker, wire::Message(*reloaded));
    reload_answered(worker, reloaded->problem);
  } else if (const auto* printed = std::get_if<wire::Printed>(&message)) {
    output_.printed(worker, *printed);
  } else if (const auto* answer = std::get_if<wire::Answer>(&message)) {
    take_answer(worker, answer);
  } else {
    if (std::holds_alternative<wire::Result>(message) ||
        std::holds_alternative<wire::Failure>(message)) {
      output_.task_ended(worker);
    }
    scheduler().receive(worker, std::move(message));
  }
}

void Core::lost(driver::WorkerId worker, const std::string& reason, bool drained) {
  output_.worker_lost(worker);
  scheduler().worker_lost(worker, reason, drained);
  reload_answered(worker, "it was lost: " + reason);
  take_answer(worker, nullptr);
  std::erase(told_of_backlog_, worker);
}

}  // namespace callsign::detail
