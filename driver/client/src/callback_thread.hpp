#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>

namespace callsign::driver {

/// Runs user callbacks in order, off the event loop, so that a slow one can't stop heartbeats.
class CallbackThread : public std::enable_shared_from_this<CallbackThread> {
 public:
  /// The first call starts the thread. After `stop`, the callback runs on the calling thread.
  void post(std::function<void()> callback);
  /// Retries starting the thread if that failed. Callbacks stay queued until it starts, or `stop`.
  void start_if_needed();
  /// Lets the queued callbacks finish, then stops the thread. A callback may call this.
  void stop();
  /// Returns how many callbacks have run, or nothing while any is running or queued. Called from a
  /// callback, it returns 0, since a callback can't wait for the others.
  std::optional<std::uint64_t> count_if_idle();

 private:
  void run();
  /// The caller must hold the mutex.
  void try_to_start();

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::function<void()>> waiting_;
  std::thread thread_;
  std::uint64_t posted_ = 0;
  std::atomic<std::uint64_t> finished_ = 0;
  bool stopped_ = false;
};

}  // namespace callsign::driver
