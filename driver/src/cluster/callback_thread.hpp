#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>

namespace callsign::driver {

/// Runs the user's callbacks in order, away from the loop, so that a slow one can't stop
/// heartbeats.
class CallbackThread : public std::enable_shared_from_this<CallbackThread> {
 public:
  /// The thread starts with the first callback. After `stop`, a callback runs on the caller's.
  void post(std::function<void()> callback);
  /// Lets the waiting callbacks finish. A callback may call this too.
  void stop();

 private:
  void run();

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::function<void()>> waiting_;
  std::thread thread_;
  bool stopped_ = false;
};

}  // namespace callsign::driver
