#include "reply_queue.hpp"

#include "link/replies.hpp"

namespace callsign::worker {

ReplyQueue::ReplyQueue(transport::EventLoop& loop, os::Descriptor socket)
    : loop_(loop), socket_(std::move(socket)) {
  os::set_nonblocking(socket_.get());
}

void ReplyQueue::send(wire::Reply&& reply) {
  unsent_.push_back(std::move(reply));
  if (!on_room_) {
    flush();
  }
}

void ReplyQueue::flush() {
  while (!unsent_.empty() && send_reply(socket_.get(), unsent_.front())) {
    unsent_.pop_front();
  }
  if (unsent_.empty()) {
    on_room_.reset();
  } else if (!on_room_) {
    on_room_ = loop_.when_writable(socket_.get(), [this] { flush(); });
  }
}

}  // namespace callsign::worker
