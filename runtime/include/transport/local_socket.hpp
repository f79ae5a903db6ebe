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

  /// Returns no descriptor unless this user listens on `name`, or if CALLSIGN_TRANSPORT is "tcp".
  static os::Descriptor connect(const std::string& name);

  /// `ended` is called once, after the last frame.
  LocalSocket(EventLoop& loop, os::Descriptor connected, Receive receive,
              std::function<void()> ended, EventLoop::Waiter waiter = EventLoop::Waiter::loop);
  LocalSocket(const LocalSocket&) = delete;
  LocalSocket& operator=(const LocalSocket&) = delete;
  ~LocalSocket();

  int descriptor() const;
  /// Never blocks. If `attached` is in a segment, the segment's descriptor is sent too.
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
