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
  ~Shared() { constructor->services().drop_actor(constructor->task()); }

  Cluster cluster;
  std::string name;
  std::shared_ptr<detail::AnyFuture::State> constructor;
  std::atomic<bool> released = false;
};

}  // namespace callsign
