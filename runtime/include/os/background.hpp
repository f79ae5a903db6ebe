// Threads for work that may block on a file server or a name server. Event loops must not block.
#pragma once

#include "bounds.hpp"
#include "os/signals.hpp"

#include <functional>
#include <future>
#include <memory>
#include <thread>

namespace callsign::os {

/// Runs `work` on a thread of its own. Nothing waits for that thread, so the work must own all that
/// it uses. Throws std::system_error if the host refuses a thread.
template <class Work>
auto run_detached(Work work) {
  std::packaged_task<decltype(work())()> task(std::move(work));
  auto result = task.get_future();
  std::thread([task = std::move(task)]() mutable {
    block_signals_on_this_thread();
    task();
  }).detach();
  return result;
}

/// Runs jobs in order. A stuck job may outlive this object, so each must own all that it uses.
class BackgroundThread {
 public:
  /// Throws std::system_error.
  BackgroundThread();
  BackgroundThread(const BackgroundThread&) = delete;
  BackgroundThread& operator=(const BackgroundThread&) = delete;
  /// Gives the jobs two seconds to finish.
  ~BackgroundThread();

  /// Exceptions from the job are ignored.
  void post(std::function<void()> job);
  /// Whether any job is running or queued. Post a periodic job only when this is false.
  bool is_busy() const;

 private:
  struct Queue;
  std::shared_ptr<Queue> queue_;
  std::thread thread_;
};

}  // namespace callsign::os
