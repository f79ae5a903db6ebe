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

/// Runs the user's callbacks in order, away from the loop, so that a slow one can't stop
/// heartbeats.
class CallbackThread : public std::enable_shared_from_this<CallbackThread> {
 public:
  /// The thread starts with the first callback. After `stop`, a callback runs on the caller's.
  void post(std::function<void()> callback);
  /// If the host refused the thread, callbacks wait until this or `post` gets one, or until `stop`.
  void start_if_needed();
  /// Lets the waiting callbacks finish. A callback may call this too.
  void stop();
  /// How many callbacks have run, or nothing while one runs or waits. A callback can't wait for the
  /// others, so it always gets 0.
  std::optional<std::uint64_t> count_if_idle();

 private:
  void run();
  /// With the mutex held.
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
