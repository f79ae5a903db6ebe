#include "os/background.hpp"

#include <condition_variable>
#include <deque>
#include <mutex>
#include <utility>

namespace callsign::os {

struct BackgroundThread::Queue {
  void serve() {
    block_signals_on_this_thread();
    std::unique_lock lock(mutex);
    while (true) {
      changed.wait(lock, [this] { return is_closed || !jobs.empty(); });
      if (jobs.empty()) {
        return;
      }
      std::packaged_task<void()> job(std::move(jobs.front()));
      lock.unlock();
      std::exchange(job, {})();
      lock.lock();
      jobs.pop_front();
      changed.notify_all();
    }
  }

  std::mutex mutex;
  std::condition_variable changed;
  /// The running job stays at the front until it ends.
  std::deque<std::function<void()>> jobs;
  bool is_closed = false;
};

BackgroundThread::BackgroundThread()
    : queue_(std::make_shared<Queue>()), thread_([queue = queue_] { queue->serve(); }) {}

BackgroundThread::~BackgroundThread() {
  std::unique_lock lock(queue_->mutex);
  queue_->is_closed = true;
  queue_->changed.notify_all();
  const bool has_finished = queue_->changed.wait_for(lock, std::chrono::seconds(2),
                                                     [this] { return queue_->jobs.empty(); });
  lock.unlock();
  has_finished ? thread_.join() : thread_.detach();
}

void BackgroundThread::post(std::function<void()> job) {
  const std::lock_guard lock(queue_->mutex);
  queue_->jobs.push_back(std::move(job));
  queue_->changed.notify_all();
}

bool BackgroundThread::is_busy() const {
  const std::lock_guard lock(queue_->mutex);
  return !queue_->jobs.empty();
}

}  // namespace callsign::os
