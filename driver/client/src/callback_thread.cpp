#include "callback_thread.hpp"

#include <system_error>
#include <utility>

namespace callsign::driver {

void CallbackThread::post(std::function<void()> callback) {
  std::unique_lock lock(mutex_);
  if (stopped_) {
    lock.unlock();
    callback();
    return;
  }
  ++posted_;
  waiting_.push_back(std::move(callback));
  try_to_start();
  changed_.notify_one();
}

void CallbackThread::start_if_needed() {
  const std::lock_guard lock(mutex_);
  try_to_start();
}

void CallbackThread::try_to_start() {
  try {
    if (!thread_.joinable() && !stopped_ && !waiting_.empty()) {
      thread_ = std::thread([self = shared_from_this()] { self->run(); });
    }
  } catch (const std::system_error&) {
    return;
  }
}

void CallbackThread::stop() {
  std::unique_lock lock(mutex_);
  const bool was_stopped = std::exchange(stopped_, true);
  std::thread thread = std::move(thread_);
  changed_.notify_one();
  lock.unlock();
  if (thread.get_id() == std::this_thread::get_id()) {
    thread.detach();
  } else if (thread.joinable()) {
    thread.join();
  } else if (!was_stopped) {
    run();
  }
}

std::optional<std::uint64_t> CallbackThread::count_if_idle() {
  const std::lock_guard lock(mutex_);
  if (thread_.get_id() == std::this_thread::get_id()) {
    return 0;
  }
  return finished_ == posted_ ? std::optional(posted_) : std::nullopt;
}

void CallbackThread::run() {
  while (true) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] { return stopped_ || !waiting_.empty(); });
    if (waiting_.empty()) {
      return;
    }
    const std::function<void()> callback = std::move(waiting_.front());
    waiting_.pop_front();
    lock.unlock();
    callback();
    ++finished_;
  }
}

}  // namespace callsign::driver
