// What the copies of a Stream, and of an Actor, share.
#pragma once

#include "future_services.hpp"

#include <callsign/cluster.hpp>

namespace callsign {

struct Stream::Shared {
  ~Shared() { state->cancel(); }

  Cluster cluster;
  std::shared_ptr<detail::AnyFuture::State> state;
};

struct Actor::Shared {
  ~Shared() { release(); }

  void release() {
    if (!released.exchange(true)) {
      services->post([task = constructor->task()](driver::Scheduler& scheduler) {
        scheduler.release_actor(task);
      });
    }
  }

  Cluster cluster;
  std::string name;
  std::shared_ptr<detail::AnyFuture::State> constructor;
  std::shared_ptr<detail::FutureServices> services;
  std::atomic<bool> released = false;
};

}  // namespace callsign
