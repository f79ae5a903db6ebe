#pragma once

#include "bounds.hpp"

#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

namespace callsign::transport {

/// A single-threaded Boost.Asio loop. This is the only place that includes Asio.
class EventLoop {
 public:
  using Callback = std::function<void()>;
  /// Destroying a Subscription stops its callback. The callback itself may destroy it.
  using Subscription = std::shared_ptr<void>;
  /// `any_thread` lets other threads wait on the descriptor with `poll_inline`.
  enum class Waiter { loop, any_thread };

  /// Called, with the loop lock held, with the message of a callback's exception. The loop goes on.
  using Failed = std::function<void(const std::string& problem)>;

  explicit EventLoop(Failed failed);
  EventLoop(const EventLoop&) = delete;
  EventLoop& operator=(const EventLoop&) = delete;
  ~EventLoop();

  /// The descriptor stays the caller's: the loop never reads or closes it.
  [[nodiscard]] Subscription when_readable(int descriptor, Callback callback,
                                           Waiter waiter = Waiter::loop);
  [[nodiscard]] Subscription when_writable(int descriptor, Callback callback);
  [[nodiscard]] Subscription every(Duration interval, Callback callback);
  [[nodiscard]] Subscription on_signals(const std::vector<int>& signals, Callback callback);

  /// The loop lock. While a thread holds it, no other thread runs a callback.
  using Lock = std::unique_lock<std::mutex>;

  /// Waits for one event, runs its callback, and returns with the loop lock still held.
  Lock run_one();

  /// Other threads may call only these two. The loop lock is free only while the loop waits, and a
  /// thread that holds it may do anything that a callback may.
  void post(Callback callback);
  Lock try_lock();
  /// Like `post`, for a thread that may outlive the loop. Once the loop is gone, it does nothing.
  using Poster = std::function<void(Callback)>;
  Poster poster();

  /// Waits for the descriptor on this thread instead of the loop's, then runs its callback here.
  /// The lock is released while waiting. Runs nothing if `limit` passes or `end_inline_poll` is
  /// called first, or if the descriptor has no such subscription. One thread at a time may call it.
  void poll_inline(Lock& held, int descriptor, std::optional<Duration> limit);
  void end_inline_poll();

 private:
  struct Context;
  std::unique_ptr<Context> context_;
};

}  // namespace callsign::transport
