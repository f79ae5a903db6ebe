// Who drives the scheduler and the connections. It is the loop's thread, but for a lone call: its
// caller's thread sends it and reads the answer, which saves two wake-ups of six.
#include "cluster/core.hpp"

#include "os/signals.hpp"

namespace callsign::detail {

void Core::run() {
  os::block_signals_on_this_thread();
  ::pthread_setname_np(::pthread_self(), "callsign-driver");
  const auto ticks = loop_.every(bounds::tick, [this] {
    services_->callbacks->start_if_needed();
    if (is_broken_) {
      return;
    }
    connections_->tick();
    scheduler_.expect_workers(connections_->census().more_can_come);
    scheduler().tick();
    output_.tick();
    segments_->trim(Clock::now());
    if (timeline_) {
      timeline_->flush();
    }
  });
  const auto seconds = loop_.every(std::chrono::seconds(1), [this] {
    if (is_broken_) {
      return;
    }
    tell_pool(std::max<std::uint64_t>(
        scheduler_.wanted_workers() + static_cast<std::uint64_t>(foreseen_workers_),
        threads_wanting_worker_ > 0 ? 1 : 0));
    tell_backlog();
  });
  for (Decided decided; !stopped_;) {
    end_turn(loop_.run_one(), decided);
  }
  const std::lock_guard alone(services_->attend_mutex);
  services_->attend = nullptr;
  tell_pool(0);
  connections_.reset();
}

void Core::tell_pool(std::uint64_t workers) {
  if (connections_->census().more_can_come && !connections_->hello().is_observer) {
    connections_->discovery().want(public_id_, workers);
  }
}

void Core::break_down(const std::string& problem) {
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
    if (request.receipt) {
      fail(request.receipt, ErrorKind::cancelled, reason);
    }
  }
  take_inbox();
  scheduler().abandon_all(reason);
}

/// Acts on whatever the turn has changed. `decided` is only room to work in.
void Core::end_turn(transport::EventLoop::Turn turn, Decided& decided) {
  try {
    // A connection that fails as it is flushed gives its tasks back.
    do {
      scheduler_.dispatch();
    } while (connections_->flush());
  } catch (const std::exception& error) {
    break_down(error.what());
  }
  for (auto& [receipt, outcome] : outcomes_) {
    future_of(receipt).decide(std::move(outcome));
    decided.push_back(std::move(receipt));
  }
  outcomes_.clear();
  if (attended_ != nullptr && attended_->done()) {
    attended_ = nullptr;
    loop_.dismiss();
  }
  publish_census();
  has_read_clock_ = false;
  is_quiet_.store(!stopped_ && !scheduler_.has_tasks(), std::memory_order_relaxed);
  turn.unlock();
  // A thread that is woken may take this one's CPU. So that comes last: after the workers have
  // their next tasks, and when the waiter will find the whole batch done and the loop free.
  for (const driver::Receipt& receipt : decided) {
    future_of(receipt).announce();
  }
  decided.clear();
}

void Core::attend(const AnyFuture::State& future, std::optional<Duration> limit) {
  transport::EventLoop::Turn turn = loop_.try_turn();
  const std::optional<driver::WorkerId> worker =
      turn && !stopped_ && !future.done() ? scheduler_.worker_of(future.task()) : std::nullopt;
  if (worker) {
    attended_ = &future;
    loop_.attend(turn, connections_->descriptor_of(*worker), limit);
    attended_ = nullptr;
    Decided decided;
    end_turn(std::move(turn), decided);
  }
}

driver::Scheduler& Core::scheduler() {
  if (!std::exchange(has_read_clock_, true)) {
    scheduler_.advance(Clock::now());
  }
  return scheduler_;
}

void Core::submit(driver::TaskRequest&& request, wire::VariantName variant) {
  // Those that follow a lone call pile up, and go in batches. So does one that may take long to
  // copy.
  constexpr std::size_t most_bytes_at_once = 4 * mebibyte;
  transport::EventLoop::Turn turn;
  if (is_quiet_.load(std::memory_order_relaxed) && request.inputs.empty() &&
      request.arguments.size() <= most_bytes_at_once) {
    turn = loop_.try_turn();
  }
  if (turn) {
    future_of(request.receipt).expect_lone_answer();
  }
  std::unique_lock lock(mutex_);
  require_open();
  inbox_.emplace_back(std::move(request), variant);
  const bool first = inbox_.size() == 1;
  lock.unlock();
  if (turn) {
    send_inbox(std::move(turn));
  } else if (first) {
    loop_.post([this] { take_inbox(); });
  }
}

void Core::send_inbox(transport::EventLoop::Turn turn) {
  try {
    take_inbox();
  } catch (const std::exception& error) {
    break_down(error.what());
  }
  Decided decided;
  end_turn(std::move(turn), decided);
}

void Core::take_inbox() {
  {
    const std::lock_guard lock(mutex_);
    taken_.swap(inbox_);
  }
  driver::Scheduler& target = scheduler();
  for (auto& [request, variant] : taken_) {
    target.submit(std::move(request), variant);
  }
  taken_.clear();
}

}  // namespace callsign::detail
