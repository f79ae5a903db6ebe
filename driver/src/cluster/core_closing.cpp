// How a cluster closes: it finishes its work, fetches what the program still holds, and stops.
#include "cluster/core.hpp"

#include "text/wording.hpp"

#include <fmt/core.h>

namespace callsign::detail {
namespace {

/// Checks often at first, and then every few milliseconds.
void wait_until(const std::function<bool()>& is_done) {
  constexpr Duration longest_pause = std::chrono::milliseconds(5);
  for (Duration pause = std::chrono::microseconds(100); !is_done();
       pause = std::min(2 * pause, longest_pause)) {
    std::this_thread::sleep_for(pause);
    driver::Interruptible::check();
  }
}

}  // namespace

Core::~Core() {
  // Ctrl-C would throw out of a destructor.
  const driver::Interruptible uninterrupted(nullptr);
  close({.cancel = std::uncaught_exceptions() > exceptions_at_start_});
}

void Core::close(const CloseOptions& options, KeepResults keep_results) {
  try {
    if (!options.cancel) {
      finish_work();
    }
    if (keep_results == KeepResults::yes) {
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

void Core::finish_work() {
  *is_closing_ = true;
  wait_until([this] {
    // A sweep or a continuation may submit more, so they are looked at before and after the tasks.
    const std::optional<std::uint64_t> callbacks_before = services_->callbacks->count_if_idle();
    const bool had_sweeps = is_closing_.use_count() > 1;
    const bool has_tasks = on_loop([this] {
      take_inbox();
      return scheduler().wind_down();
    });
    return !has_tasks && !had_sweeps && callbacks_before &&
           callbacks_before == services_->callbacks->count_if_idle();
  });
}

/// Stopping the workers would kill these. In a hurry, only those that are cleaning up get their
/// grace: waiting for the others would be waiting for the work that was cancelled.
void Core::let_cancelled_tasks_end(bool is_hurried) {
  const Time news_due = Clock::now() + 2 * bounds::linger_time;
  bool has_told = false;
  wait_until([&] {
    const driver::Scheduler::Stopping tasks = on_loop([this] {
      take_inbox();
      scheduler().cancel_all("the cluster was closed");
      return scheduler_.stopping();
    });
    const std::size_t awaited = is_hurried ? tasks.cleaning_up : tasks.lingering;
    if (awaited > 0 && !std::exchange(has_told, true)) {
      notice(fmt::format("waiting up to {} for {} to end; Ctrl-C stops at once",
                         describe_duration(tasks.longest_grace),
                         counted(awaited, "cancelled task")));
    }
    return awaited == 0 && (tasks.all == tasks.lingering || Clock::now() > news_due);
  });
}

void Core::note_stored_result(const driver::Receipt& receipt) {
  if (stored_results_.size() == stored_results_.capacity()) {
    std::erase_if(stored_results_, std::mem_fn(&std::weak_ptr<driver::Outcome>::expired));
    stored_results_.reserve(2 * stored_results_.size());
  }
  stored_results_.push_back(receipt);
}

void Core::fetch_held_results() {
  const std::vector<std::weak_ptr<driver::Outcome>> stored = on_loop([this] {
    take_inbox();
    scheduler().cancel_all("the cluster was closed");
    return stored_results_;
  });
  // One at a time, so that each can go to disk before the next comes.
  for (const std::weak_ptr<driver::Outcome>& entry : stored) {
    const driver::Receipt receipt = entry.lock();
    // One that is lost could take any time to compute again.
    if (receipt && on_loop([&] { return scheduler_.objects().exists(receipt->name); })) {
      const std::shared_ptr<AnyFuture::State> fetch = future_of(receipt).with_value();
      while (!fetch->wait(bounds::tick)) {
        driver::Interruptible::check();
      }
      unread_results_->add(fetch);
    }
  }
}

void Core::stop() {
  std::call_once(stopping_, [this] {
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
    owned_.reset();
  });
  services_->callbacks->stop();
}

}  // namespace callsign::detail
