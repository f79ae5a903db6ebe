// Unix sockets between processes of one user on one host. Their names are abstract, so they leave
// no file behind, and each end checks the other's user.
#pragma once

#include "transport/event_loop.hpp"
#include "wire/payload.hpp"

namespace callsign::transport {

/// One end of a connection. Either callback may destroy it.
class LocalSocket {
 public:
  using Receive = std::function<void(std::span<const std::byte> frame, os::Descriptor segment)>;

  /// No descriptor if nothing of this user's listens there, or if CALLSIGN_TRANSPORT is "tcp".
  static os::Descriptor connect(const std::string& name);

  /// `ended` is called once, after the last frame.
  LocalSocket(EventLoop& loop, os::Descriptor connected, Receive receive,
              std::function<void()> ended, EventLoop::Waiter waiter = EventLoop::Waiter::loop);
  LocalSocket(const LocalSocket&) = delete;
  LocalSocket& operator=(const LocalSocket&) = delete;
  ~LocalSocket();

  int descriptor() const;
  /// Never waits. If `attached` is in a segment, that goes along.
  void send(const os::Buffer& frame, const wire::Payload& attached = {});

 private:
  class State;
  std::shared_ptr<State> state_;
};

class LocalListener {
 public:
  /// Throws std::system_error if the name is taken.
  LocalListener(EventLoop& loop, const std::string& name,
                std::function<void(os::Descriptor connected)> accept);

 private:
  os::Descriptor socket_;
  EventLoop::Subscription readable_;
};

}  // namespace callsign::transport
