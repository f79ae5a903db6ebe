#include "closer.hpp"

#include "text/wording.hpp"

#include <fmt/core.h>

namespace callsign::driver {
namespace {

/// Checks often at first, and then every few milliseconds.
void wait_until(const std::function<bool()>& is_done) {
  constexpr Duration longest_pause = std::chrono::milliseconds(5);
  for (Duration pause = std::chrono::microseconds(100); !is_done();
       pause = std::min(2 * pause, longest_pause)) {
    std::this_thread::sleep_for(pause);
    Interruptible::check();
  }
}

}  // namespace

void Closer::close(const CloseOptions& options, bool keep_results) {
  try {
    if (!options.cancel) {
      finish_work();
    }
    if (keep_results) {
      fetch_held_results();
    }
    if (has_private_workers_) {
      let_cancelled_tasks_end(options.cancel);
    }
  } catch (const Cancelled&) {
    // It is closed already, or another thread is closing it.
  } catch (...) {
    stop();
    throw;
  }
  stop();
}

void Closer::finish_work() {
  *is_closing_ = true;
  wait_until([this] {
    // A sweep or a continuation may submit more, so they are looked at before and after the tasks.
    const std::optional<std::uint64_t> callbacks_before =
        loop_.services()->callbacks->count_if_idle();
    const bool had_sweeps = is_closing_.use_count() > 1;
    const bool has_tasks = loop_.run([this] { return loop_.scheduler().wind_down(); });
    return !has_tasks && !had_sweeps && callbacks_before &&
           callbacks_before == loop_.services()->callbacks->count_if_idle();
  });
}

/// Gives cancelled tasks their grace before the workers stop. In a hurry, only the tasks that have
/// seen their cancellation get it: the others are still doing the work that was cancelled.
void Closer::let_cancelled_tasks_end(bool is_hurried) {
  const Time news_due = Clock::now() + 2 * bounds::linger_time;
  bool has_told = false;
  wait_until([&] {
    const Scheduler::Stopping tasks = loop_.run([this] {
      loop_.scheduler().cancel_all("the cluster was closed");
      return loop_.scheduler().stopping();
    });
    const std::size_t awaited = is_hurried ? tasks.cleaning_up : tasks.lingering;
    if (awaited > 0 && !std::exchange(has_told, true)) {
      loop_.notice(fmt::format("waiting up to {} for {} to end; Ctrl-C stops at once",
                               describe_duration(tasks.longest_grace),
                               counted(awaited, "cancelled task")));
    }
    return awaited == 0 && (tasks.all == tasks.lingering || Clock::now() > news_due);
  });
}

void Closer::fetch_held_results() {
  const std::vector<std::weak_ptr<Outcome>> stored = loop_.run([this] {
    loop_.scheduler().cancel_all("the cluster was closed");
    return loop_.results().stored_results();
  });
  // One at a time, so that each can go to disk before the next comes.
  for (const std::weak_ptr<Outcome>& entry : stored) {
    const ResultSlot slot = entry.lock();
    // A lost result could take any time to compute again.
    if (slot && slot->name &&
        loop_.run([&] { return loop_.scheduler().objects().exists(slot->name); })) {
      const std::shared_ptr<FutureState> fetch = ResultDelivery::future_of(slot).with_value();
      while (!fetch->wait(bounds::tick)) {
        Interruptible::check();
      }
      loop_.results().unread().add(fetch);
    }
  }
}

void Closer::stop() {
  std::call_once(stopping_, [this] {
    loop_.stop();
    private_workers_.reset();
  });
  loop_.services()->callbacks->stop();
}

}  // namespace callsign::driver
