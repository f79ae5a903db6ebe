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
  /// Its callback is not called once this is destroyed, which the callback itself may do.
  using Subscription = std::shared_ptr<void>;
  /// With `any_thread`, `attend` takes the descriptor.
  enum class Waiter { loop, any_thread };

  /// Gets the message of whatever a callback throws, in that callback's turn. The loop goes on.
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

  /// While one is held, no callback runs but the one that it came with.
  using Turn = std::unique_lock<std::mutex>;

  /// Waits for one event and runs its callback.
  Turn run_one();

  /// These two are all that other threads may call. With a turn, which there is only while the loop
  /// waits, a thread may act as a callback does.
  void post(Callback callback);
  Turn try_turn();
  /// As `post`, for a thread that may outlive the loop. Then the callback is dropped.
  using Poster = std::function<void(Callback)>;
  Poster poster();

  /// Waits for the descriptor in the loop's place, and then runs its callback on this thread. The
  /// turn is given up meanwhile. It runs nothing if the limit passes or `dismiss` is called
  /// first, or if there is no such subscription. One thread may attend at a time.
  void attend(Turn& turn, int descriptor, std::optional<Duration> limit);
  void dismiss();

 private:
  struct Context;
  std::unique_ptr<Context> context_;
};

}  // namespace callsign::transport
