#pragma once

#include "callback_thread.hpp"
#include "client/future_state.hpp"

namespace callsign::detail {

/// What futures and actors need from whatever runs their tasks: a driver's loop, or the way to it
/// from inside a task. They may outlive that. No future's lock may be held in a call of these.
struct FutureServices {
  using State = AnyFuture::State;

  virtual ~FutureServices() = default;

  virtual void cancel(wire::TaskId task) = 0;
  virtual void item_taken(wire::TaskId task) = 0;
  /// Has `into` settle with the value of a stored result. False if the cluster is closed.
  virtual bool fetch(const std::shared_ptr<State>& stored, const std::shared_ptr<State>& into) = 0;
  virtual void release_actor(wire::TaskId constructor) = 0;
  /// The last copy of an Actor has gone.
  virtual void drop_actor(wire::TaskId constructor) = 0;
  /// Something waits for news of this future, or keeps asking for it.
  virtual void awaited(const State& /*future*/) {}
  /// Something needs the result of this cached call. It comes once for each.
  virtual void want(wire::TaskId task) = 0;
  /// May wait for the next news from the task's worker, and act on it.
  virtual void poll_inline(const State& /*future*/, std::optional<Duration> /*limit*/) {}

  std::shared_ptr<driver::CallbackThread> callbacks = std::make_shared<driver::CallbackThread>();
};

}  // namespace callsign::detail
