#pragma once

#include "callback_thread.hpp"
#include "client/future_state.hpp"
#include "schedule/scheduler.hpp"

namespace callsign::detail {

/// What the futures of one cluster need from its loop. They may outlive the cluster.
struct FutureServices {
  using Work = std::function<void(driver::Scheduler&)>;

  /// Runs the work on the loop, after what was submitted before. False if the cluster is closed.
  bool post(Work work) {
    const std::lock_guard lock(mutex);
    if (to_loop) {
      to_loop(std::move(work));
    }
    return static_cast<bool>(to_loop);
  }

  std::shared_ptr<driver::CallbackThread> callbacks = std::make_shared<driver::CallbackThread>();
  std::mutex mutex;
  std::function<void(Work)> to_loop;

  /// Waits for the next news from a task's worker, and acts on it. Empty once the cluster closes.
  std::function<void(const AnyFuture::State& future, std::optional<Duration> limit)> poll_inline;
  std::mutex poll_inline_mutex;
};

}  // namespace callsign::detail
