#pragma once

#include "transport/event_loop.hpp"
#include "wire/messages.hpp"

#include <deque>

namespace callsign::worker {

/// The node's end of an executor's socket for replies. It keeps those that the socket has no room
/// for yet.
class ReplyQueue {
 public:
  ReplyQueue(transport::EventLoop& loop, os::Descriptor socket);

  void send(wire::Reply&& reply);

 private:
  void flush();

  transport::EventLoop& loop_;
  os::Descriptor socket_;
  std::deque<wire::Reply> unsent_;
  transport::EventLoop::Subscription on_room_;
};

}  // namespace callsign::worker
