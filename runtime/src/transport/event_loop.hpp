#pragma once

#include "bounds.hpp"

#include <functional>
#include <memory>
#include <vector>

namespace callsign::transport {

/// A single-threaded Boost.Asio loop. This is the only place that includes Asio.
class EventLoop {
 public:
  using Callback = std::function<void()>;
  /// Its callback is not called once this is destroyed, which the callback itself may do.
  using Subscription = std::shared_ptr<void>;

  EventLoop();
  EventLoop(const EventLoop&) = delete;
  EventLoop& operator=(const EventLoop&) = delete;
  ~EventLoop();

  /// The descriptor stays the caller's: the loop never reads or closes it.
  [[nodiscard]] Subscription when_readable(int descriptor, Callback callback);
  [[nodiscard]] Subscription when_writable(int descriptor, Callback callback);
  [[nodiscard]] Subscription every(Duration interval, Callback callback);
  [[nodiscard]] Subscription on_signals(const std::vector<int>& signals, Callback callback);

  /// The one function that other threads may call.
  void post(Callback callback);

  /// Waits for one event and runs its callback.
  void run_one();

 private:
  struct Context;
  std::unique_ptr<Context> context_;
};

}  // namespace callsign::transport
