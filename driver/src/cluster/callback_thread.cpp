#include "cluster/callback_thread.hpp"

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
  if (!thread_.joinable()) {
    thread_ = std::thread([self = shared_from_this()] { self->run(); });
  }
  changed_.notify_one();
}

void CallbackThread::stop() {
  std::unique_lock lock(mutex_);
  stopped_ = true;
  std::thread thread = std::move(thread_);
  changed_.notify_one();
  lock.unlock();
  if (thread.get_id() == std::this_thread::get_id()) {
    thread.detach();
  } else if (thread.joinable()) {
    thread.join();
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
