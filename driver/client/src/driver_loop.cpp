#include "driver_loop.hpp"

#include "client/notice.hpp"
#include "os/host.hpp"
#include "os/recycling.hpp"
#include "os/signals.hpp"
#include "text/digest.hpp"
#include "text/utf8.hpp"

#include <fmt/core.h>
#include <unistd.h>

namespace callsign::driver {
namespace {

const DriverOptions& checked(const DriverOptions& options) {
  if (!(options.worker_timeout >= Seconds(1)) || !(worker_wait_of(options) >= Seconds(0))) {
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

DriverLoop::DriverLoop(const transport::ClusterKey& key, WorkerSource source,
                       const DriverOptions& options, bool is_observer)
    : options_(checked(options)),
      identity_(random_identity()),
      timeline_(options.timeline.empty()
                    ? nullptr
                    : std::make_unique<Timeline>(
                          options.timeline, [this](const std::string& text) { notice(text); })),
      loop_([this](const std::string& problem) { break_down(problem); }),
      scheduler_(options, identity_, *this, timeline_.get(), &cache_) {
  wire::Hello hello{.driver = fmt::format("{} on {}", ::getpid(), mend_utf8(os::host_name())),
                    .is_observer = is_observer,
                    .wants_output = options.show_output,
                    .wants_timings = timeline_ != nullptr};
  connections_.emplace(loop_, key, std::move(source), std::move(hello),
                       to_duration(options.worker_timeout), *segments_,
                       static_cast<Connections::Listener&>(*this));
  services_->to_loop = [this](LoopServices::Work work) {
    loop_.post([this, work = std::move(work)] {
      take_inbox();
      work(scheduler());
    });
  };
  services_->poll = [this](const FutureState& future, std::optional<Duration> limit) {
    poll_inline(future, limit);
  };
}

void DriverLoop::start(std::vector<Listener*> listeners) {
  listeners_ = std::move(listeners);
  thread_ = std::thread([this] { serve(); });
}

void DriverLoop::stop() {
  {
    const std::scoped_lock lock(mutex_, services_->mutex);
    closed_ = true;
    services_->to_loop = nullptr;
    changed_.notify_all();
    loop_.post([this] {
      take_inbox();
      scheduler().abandon_all("the cluster was closed");
      stopped_ = true;
    });
  }
  thread_.join();
  output_.finish();
  if (timeline_) {
    timeline_->finish();
  }
}

void DriverLoop::serve() {
  os::block_signals_on_this_thread();
  ::pthread_setname_np(::pthread_self(), "callsign-driver");
  const auto ticks = loop_.every(bounds::tick, [this] { tick(); });
  const auto seconds = loop_.every(std::chrono::seconds(1), [this] {
    if (!is_broken_) {
      std::ranges::for_each(listeners_, std::mem_fn(&Listener::every_second));
    }
  });
  for (ResultDelivery::Decided decided; !stopped_;) {
    finish_event(loop_.run_one(), decided);
  }
  const std::lock_guard alone(services_->poll_mutex);
  services_->poll = nullptr;
  std::ranges::for_each(listeners_, std::mem_fn(&Listener::stopping));
  connections_.reset();
}

void DriverLoop::tick() {
  services_->callbacks->start_if_needed();
  if (is_broken_) {
    return;
  }
  connections_->tick();
  scheduler_.expect_workers(connections_->most_workers());
  scheduler().tick();
  output_.tick();
  segments_->trim(Clock::now());
  if (timeline_) {
    timeline_->flush();
  }
}

/// Acts on whatever the last event has changed. `decided` is scratch space.
void DriverLoop::finish_event(Lock loop_lock, ResultDelivery::Decided& decided) {
  try {
    // A connection that fails as it is flushed gives its tasks back.
    do {
      scheduler_.dispatch();
    } while (connections_->flush());
  } catch (const std::exception& error) {
    break_down(error.what());
  }
  results_.decide(decided);
  if (polled_for_ != nullptr && polled_for_->done()) {
    polled_for_ = nullptr;
    loop_.end_inline_poll();
  }
  publish_census();
  has_read_clock_ = false;
  is_quiet_.store(!stopped_ && !scheduler_.has_tasks(), std::memory_order_relaxed);
  loop_lock.unlock();
  ResultDelivery::announce(decided);
}

/// Handles an exception that nothing else has caught. The scheduler's state may be half changed, so
/// this fails every call and closes the cluster.
void DriverLoop::break_down(const std::string& problem) {
  if (std::exchange(is_broken_, true)) {
    return;
  }
  const std::string reason = "the driver has met an error: " + problem;
  {
    const std::lock_guard lock(mutex_);
    closed_ = true;
    failure_ = reason;
    changed_.notify_all();
  }
  for (const auto& [request, variant] : std::exchange(taken_, {})) {
    if (request.slot) {
      fail(request.slot, ErrorKind::cancelled, reason);
    }
    if (request.rows.group) {
      rows_settled(request.rows, request.slot);
    }
  }
  take_inbox();
  scheduler().abandon_all(reason);
}

void DriverLoop::poll_inline(const FutureState& future, std::optional<Duration> limit) {
  Lock loop_lock = loop_.try_lock();
  const std::optional<WorkerId> worker =
      loop_lock && !stopped_ && !future.done() ? scheduler_.worker_of(future.task()) : std::nullopt;
  if (worker) {
    polled_for_ = &future;
    loop_.poll_inline(loop_lock, connections_->descriptor_of(*worker), limit);
    polled_for_ = nullptr;
    ResultDelivery::Decided decided;
    finish_event(std::move(loop_lock), decided);
  }
}

Scheduler& DriverLoop::scheduler() {
  if (!std::exchange(has_read_clock_, true)) {
    scheduler_.advance(Clock::now());
  }
  return scheduler_;
}

std::shared_ptr<FutureState> DriverLoop::make_future() {
  return std::allocate_shared<FutureState>(os::Recycling<FutureState>(), services_, next_task_id());
}

void DriverLoop::put(FutureState& future, wire::Payload value, wire::ObjectName name) {
  if (value.size() <= bounds::max_inlined_put_bytes) {
    future.phase = Outcome::Phase::small;
    future.small_value = std::move(value);
    return;
  }
  name = name ? name : wire::ObjectName{identity_, static_cast<std::uint64_t>(future.task())};
  // The scheduler must know of it before any task does.
  run([&] {
    scheduler().objects().put(future, name, std::move(value));
    return true;
  });
}

wire::Payload DriverLoop::cached_result(const PinnedFunction& function, const List& arguments) {
  {
    const std::lock_guard lock(mutex_);
    require_open();
  }
  return has_uniform_result_keys_ ? cache_.find_at_once(function, arguments) : wire::Payload();
}

wire::Payload DriverLoop::copy_to_send(const wire::Payload& payload) {
  // A segment that has been used before is the quickest to fill, wherever it is sent.
  const std::optional<wire::Payload> shared = segments_->copy(payload);
  return shared ? *shared : payload.copy();
}

void DriverLoop::submit(TaskRequest&& request, wire::VariantName variant,
                        Supervision* supervision) {
  if (supervision != nullptr) {
    if (!services_->post([request = std::move(request), variant,
                          supervision = std::move(*supervision)](Scheduler& scheduler) mutable {
          scheduler.submit(std::move(request), variant, std::move(supervision));
        })) {
      throw Cancelled("the cluster is closed");
    }
    return;
  }
  // Only a lone, small call is sent by its caller. The calls that follow pile up, and go in
  // batches.
  constexpr std::size_t most_bytes_at_once = 4 * mebibyte;
  Lock loop_lock;
  if (is_quiet_.load(std::memory_order_relaxed) && request.inputs.empty() &&
      !request.options.cache && request.arguments.size() <= most_bytes_at_once) {
    loop_lock = loop_.try_lock();
  }
  if (loop_lock && !request.rows.group) {
    ResultDelivery::future_of(request.slot).expect_lone_answer();
  }
  std::unique_lock lock(mutex_);
  require_open();
  inbox_.emplace_back(std::move(request), variant);
  const bool first = inbox_.size() == 1;
  lock.unlock();
  if (loop_lock) {
    try {
      take_inbox();
    } catch (const std::exception& error) {
      break_down(error.what());
    }
    ResultDelivery::Decided decided;
    finish_event(std::move(loop_lock), decided);
  } else if (first) {
    loop_.post([this] { take_inbox(); });
  }
}

void DriverLoop::take_inbox() {
  {
    const std::lock_guard lock(mutex_);
    taken_.swap(inbox_);
  }
  for (auto& [request, variant] : taken_) {
    if (request.rows.group) {
      static_cast<RowBatch&>(*request.rows.group).seal(request);
    }
  }
  Scheduler& target = scheduler();
  for (auto& [request, variant] : taken_) {
    target.submit(std::move(request), variant);
  }
  taken_.clear();
}

void DriverLoop::require_open() const {
  if (closed_) {
    throw Cancelled("the cluster is closed" + (failure_.empty() ? "" : ", since " + failure_));
  }
}

void DriverLoop::publish_census() {
  if (std::exchange(published_census_, connections_->census()) != connections_->census()) {
    const std::lock_guard lock(mutex_);
    census_ = published_census_;
    changed_.notify_all();
  }
}

Census DriverLoop::census() {
  const std::lock_guard lock(mutex_);
  return census_;
}

bool DriverLoop::await(Time deadline, const std::function<bool(const Census&)>& ready) {
  std::unique_lock lock(mutex_);
  const auto is_over = [&] { return closed_ || ready(census_); };
  while (!changed_.wait_until(lock, std::min(deadline, Clock::now() + bounds::tick), is_over) &&
         Clock::now() < deadline) {
    lock.unlock();
    Interruptible::check();
    lock.lock();
  }
  return !closed_ && ready(census_);
}

void DriverLoop::wake_waiters() {
  const std::lock_guard lock(mutex_);
  changed_.notify_all();
}

void DriverLoop::send(WorkerId worker, wire::Message&& message) {
  if (const auto* fetch = timeline_ ? std::get_if<wire::Fetch>(&message) : nullptr) {
    timeline_->fetching(fetch->name);
  }
  connections_->send(worker, std::move(message));
}

void DriverLoop::succeed(const ResultSlot& slot, const std::shared_ptr<const std::string>& worker,
                         wire::Result&& result) {
  results_.succeed(slot, std::move(result), worker, polled_for_ == slot.get());
}

void DriverLoop::rows_succeeded(const RowRange& rows, wire::Payload results, Duration time) {
  results_.publish(rows, {rows.count, std::move(results), time});
}

void DriverLoop::rows_settled(const RowRange& rows, const ResultSlot& slot) {
  results_.publish(rows,
                   {.rows = rows.count, .future = std::static_pointer_cast<FutureState>(slot)});
}

ResultSlot DriverLoop::make_slot(wire::TaskId id) {
  return std::allocate_shared<FutureState>(os::Recycling<FutureState>(), services_, id);
}

std::uint64_t DriverLoop::wall_time() {
  return static_cast<std::uint64_t>(
      std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count());
}

void DriverLoop::fetched(const ResultSlot& slot, wire::Payload value, bool shared) {
  results_.fetched(slot, std::move(value), shared);
}

void DriverLoop::item(const ResultSlot& slot, wire::Payload value) {
  ResultDelivery::future_of(slot).add_item(std::move(value));
}

void DriverLoop::reported(const ResultSlot& slot, wire::Payload metrics) {
  ResultDelivery::future_of(slot).add_report(std::move(metrics));
}

std::string DriverLoop::address_of(WorkerId worker) { return connections_->address_of(worker); }

std::shared_ptr<void> DriverLoop::track(wire::ObjectName name) {
  return {nullptr, [services = services_, name](void* /*nothing*/) {
            services->post([name](Scheduler& scheduler) { scheduler.objects().release(name); });
          }};
}

void DriverLoop::fail(const ResultSlot& slot, ErrorKind kind, const std::string& message) {
  results_.fail(slot, kind, message);
}

void DriverLoop::notice(const std::string& text) {
  services_->callbacks->post([text, options = options_] { tell(options, text); });
}

void DriverLoop::joined(WorkerId worker, const wire::Welcome& welcome) {
  scheduler().worker_joined(worker, welcome);
  has_uniform_result_keys_ = scheduler_.functions().has_uniform_result_keys();
  output_.worker_joined(worker, welcome.host);
  if (!welcome.health.edited.empty() && !std::exchange(has_told_of_edits_, true)) {
    const bool is_one = welcome.health.edited.find(", ") == std::string::npos;
    notice(fmt::format(
        "{} {} changed on {} since the worker's last load; edits take effect at `callsign reload`",
        welcome.health.edited, is_one ? "has" : "have", welcome.host));
  }
}

void DriverLoop::received(WorkerId worker, wire::Message&& message) {
  if (timeline_) {
    timeline_->heard(message);
  }
  const bool has_reloaded = std::holds_alternative<wire::Reloaded>(message);
  if (has_reloaded || std::holds_alternative<wire::Answer>(message)) {
    if (has_reloaded) {
      scheduler().receive(worker, wire::Message(message));
      has_uniform_result_keys_ = scheduler_.functions().has_uniform_result_keys();
    }
    for (Listener* listener : listeners_) {
      listener->replied(worker, message);
    }
  } else if (const auto* printed = std::get_if<wire::Printed>(&message)) {
    output_.printed(worker, *printed);
  } else {
    if (std::holds_alternative<wire::Result>(message) ||
        std::holds_alternative<wire::Failure>(message)) {
      output_.task_ended(worker);
    }
    scheduler().receive(worker, std::move(message));
  }
}

void DriverLoop::lost(WorkerId worker, const std::string& reason, bool drained) {
  output_.worker_lost(worker);
  scheduler().worker_lost(worker, reason, drained);
  for (Listener* listener : listeners_) {
    listener->lost(worker, reason);
  }
}

}  // namespace callsign::driver
