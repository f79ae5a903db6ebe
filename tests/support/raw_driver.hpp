#pragma once

#include "signature/catalog.hpp"
#include "support/processes.hpp"
#include "transport/sockets.hpp"
#include "wire/channel.hpp"

#include <algorithm>
#include <deque>

namespace callsign::test {

/// A key holder that speaks the protocol by hand, and so can skip a driver's checks and manners.
class RawDriver {
 public:
  RawDriver(const std::string& cluster, const std::string& address)
      : network_(loop_, ClusterDirectory(cluster).key()),
        dialer_(
            network_, transport::Address::parse(address),
            [this](auto frame, auto chunk) { receive(frame, chunk); },
            [this](auto /*how*/) {
              inbox_.emplace_back(wire::Goodbye{ErrorKind::unreachable, "the connection closed"});
            }),
        ticks_(loop_.every(bounds::tick, [] {})) {}

  void send(wire::Message message) {
    channel_.send(std::move(message));
    flush();
  }

  void send_bytes(std::string_view frame, std::string_view chunk = {}) {
    dialer_.send(os::Buffer::copy_of(os::as_bytes(frame)),
                 os::Buffer::copy_of(os::as_bytes(chunk)));
  }

  wire::Welcome greet() {
    send(wire::Hello{.driver = "by hand"});
    return next<wire::Welcome>();
  }

  /// Greets the worker, and finds a function in its catalog.
  std::uint32_t index_of(const std::string& name) {
    const Catalog catalog = decode_catalog(greet().catalog);
    const auto found = std::find_if(catalog.begin(), catalog.end(), [&](const CatalogEntry& entry) {
      return entry.signature.name == name;
    });
    return static_cast<std::uint32_t>(found - catalog.begin());
  }

  /// Skips messages of other kinds.
  template <class Kind>
  Kind next() {
    for (const Time deadline = Clock::now() + patience; Clock::now() < deadline; loop_.run_one()) {
      flush();
      for (; !inbox_.empty(); inbox_.pop_front()) {
        if (std::holds_alternative<Kind>(inbox_.front())) {
          Kind wanted = std::get<Kind>(inbox_.front());
          inbox_.pop_front();
          return wanted;
        }
      }
    }
    throw std::runtime_error("the awaited message never came");
  }

 private:
  void flush() {
    channel_.flush(
        [this](const os::Buffer& frame, const os::Buffer& chunk) { dialer_.send(frame, chunk); });
  }

  void receive(transport::ByteSpan frame, transport::ByteSpan chunk) {
    try {
      for (wire::Message& message : channel_.receive(frame, chunk)) {
        inbox_.push_back(std::move(message));
      }
    } catch (const BadMessage&) {
      return;  // The worker acknowledged bytes that were sent past the channel.
    }
  }

  transport::EventLoop loop_{[](const std::string& problem) { throw std::runtime_error(problem); }};
  transport::Network network_;
  wire::Channel channel_{wire::Channel::Storage::private_memory, UINT64_MAX};
  std::deque<wire::Message> inbox_;
  transport::Dialer dialer_;
  transport::EventLoop::Subscription ticks_;
};

}  // namespace callsign::test
