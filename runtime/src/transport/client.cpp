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
  dialled_ = *address;
  dialled_at_ = Clock::now();
  channel_.await_bulk(true);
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
    deliver(channel_.receive(frame, chunk, std::move(segment)));
  });
}

void Client::deliver(std::vector<wire::Message> messages) {
  for (wire::Message& message : messages) {
    if (const auto* welcome = std::get_if<wire::Welcome>(&message); welcome != nullptr && dialer_) {
      dial_bulk(welcome->bulk);
    }
    if (!closed_) {
      callbacks_.receive(std::move(message));
    }
  }
}

/// If it can't be opened, large payloads go in chunks.
void Client::dial_bulk(const wire::BulkOffer& offer) {
  channel_.await_bulk(false);
  if (bulk_ || offer.token.empty() || offer.main_port != dialled_.port) {
    return;
  }
  const auto on_news = [this](auto work) {
    return [this, work](const auto&... news) {
      guarded([&] {
        callbacks_.on_activity();
        work(news...);
      });
    };
  };
  try {
    bulk_.emplace(
        network_.bulk_threads(), Address{dialled_.host, offer.port}, offer.token, channel_.site(),
        BulkLink::Callbacks{on_news([this](const std::string& /*token*/) {
                              channel_.use_bulk([this](wire::BulkPayload payload) {
                                bulk_->send(std::move(payload));
                              });
                            }),
                            on_news([this] { channel_.bulk_ended(); }),
                            on_news([this] { channel_.bulk_sent(); }),
                            on_news([this](wire::ObjectName name, const wire::Payload& unfinished) {
                              callbacks_.arriving(name, unfinished);
                            }),
                            on_news([this](const wire::Payload& payload, std::uint64_t size) {
                              deliver(channel_.receive_bulk(payload, size));
                            })});
  } catch (const std::system_error&) {
    return;
  }
  // It takes fewer round trips than the first connection did. A firewall may never answer it.
  constexpr std::chrono::milliseconds least_patience{200};
  const Time now = Clock::now();
  bulk_due_ = now + std::max<Duration>(2 * (now - dialled_at_), least_patience);
  channel_.await_bulk(true);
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
  if (bulk_due_ != Time::max() && Clock::now() >= bulk_due_) {
    bulk_due_ = Time::max();
    channel_.await_bulk(false);
    callbacks_.on_activity();
  }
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
