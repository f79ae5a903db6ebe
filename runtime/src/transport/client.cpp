#include "transport/client.hpp"

#include "os/background.hpp"

namespace callsign::transport {
namespace {

/// Resolves a name on another thread, since a name server may take many seconds.
std::future<std::optional<Address>> look_up(const Address& address) {
  const auto resolve = [address] { return address.resolved(); };
  try {
    return address.is_numeric() ? std::async(std::launch::deferred, resolve)
                                : os::run_detached(resolve);
  } catch (const std::system_error& error) {
    throw Unreachable("its name can't be looked up: " + error.code().message());
  }
}

}  // namespace

Client::Client(Network& network, const std::string& address, wire::Channel channel,
               Callbacks callbacks, const std::string& route)
    : network_(network), channel_(std::move(channel)), callbacks_(std::move(callbacks)) {
  os::Descriptor socket = LocalSocket::connect(network.local_name(address));
  if (!socket) {
    lookup_ = look_up(Address::parse(route.empty() ? address : route));
    dial_once_resolved();
    return;
  }
  try {
    local_.emplace(
        network.loop(), std::move(socket),
        [this](ByteSpan frame, os::Descriptor segment) { receive(frame, {}, std::move(segment)); },
        [this] { hang_up(Dialer::End::closed); }, EventLoop::Waiter::any_thread);
  } catch (const std::system_error& error) {
    throw Unreachable(error.what());
  }
  sink_ = [this](const os::Buffer& frame, const os::Buffer& /*chunk*/) { local_->send(frame); };
  channel_.pass_segments([this](const os::Buffer& frame, const wire::Payload& payload) {
    local_->send(frame, payload);
  });
}

void Client::dial_once_resolved() {
  if (lookup_.wait_for(Duration(0)) == std::future_status::timeout) {
    return;  // The next tick looks again.
  }
  const std::optional<Address> address = lookup_.get();
  if (!address) {
    throw Unreachable("its host name is unknown");
  }
  dialer_.emplace(
      network_, *address, [this](ByteSpan frame, ByteSpan chunk) { receive(frame, chunk, {}); },
      [this](Dialer::End how) { hang_up(how); });
  sink_ = [this](const os::Buffer& frame, const os::Buffer& chunk) { dialer_->send(frame, chunk); };
}

template <class Work>
void Client::guarded(const Work& work) {
  try {
    if (!closed_) {
      work();
    }
  } catch (const Error& error) {
    callbacks_.failed(error.kind(), error.what());
  } catch (const std::system_error& error) {
    callbacks_.failed(ErrorKind::limit_exceeded, std::string("this side ") + error.what());
  }
}

void Client::receive(ByteSpan frame, ByteSpan chunk, os::Descriptor segment) {
  guarded([&] {
    callbacks_.on_activity();
    for (wire::Message& message : channel_.receive(frame, chunk, std::move(segment))) {
      if (!closed_) {
        callbacks_.receive(std::move(message));
      }
    }
  });
}

void Client::hang_up(Dialer::End how) const {
  if (!closed_) {
    callbacks_.hung_up(how);
  }
}

void Client::flush() {
  if (sink_) {
    guarded([this] { channel_.flush(sink_); });
  }
}

Duration Client::tick() {
  if (lookup_.valid()) {
    guarded([this] {
      dial_once_resolved();
      callbacks_.on_activity();
    });
  }
  return sink_ && !closed_ ? channel_.tick(sink_) : Duration();
}

void Client::close(const wire::Goodbye& goodbye) {
  if (!std::exchange(closed_, true) && sink_) {
    channel_.close(goodbye, sink_);
  }
}

}  // namespace callsign::transport
