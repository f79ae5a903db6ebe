#pragma once

#include "transport/bulk.hpp"
#include "transport/local_socket.hpp"
#include "transport/sockets.hpp"
#include "wire/channel.hpp"

#include <future>

namespace callsign::transport {

/// A message connection to a worker: by local socket if it is on this host, and otherwise by TCP.
class Client {
 public:
  /// No callback may destroy the client, and none is called after `close`.
  struct Callbacks {
    /// May throw an Error, which goes to `failed`.
    std::function<void(wire::Message&& message)> receive;
    std::function<void(Dialer::End how)> hung_up;
    std::function<void(ErrorKind kind, const std::string& reason)> failed;
    /// Called after activity on the connection, when there may be something to flush.
    std::function<void()> on_activity;
    /// As in BulkLink. It is needed only if the channel stores in segments.
    std::function<void(wire::ObjectName name, wire::Payload unfinished)> arriving{};
  };

  /// `address` is the one that the worker advertises. If `route` is given, TCP connects there
  /// instead. Throws Unreachable or BadOption if the attempt can't be started.
  Client(Network& network, const std::string& address, wire::Channel channel, Callbacks callbacks,
         const std::string& route = "");
  Client(const Client&) = delete;
  Client& operator=(const Client&) = delete;

  bool is_local() const { return local_.has_value(); }
  /// For EventLoop::poll_inline, once the worker has answered.
  int descriptor() const { return local_ ? local_->descriptor() : dialer_->descriptor(); }
  const wire::Channel& channel() const { return channel_; }

  void send(wire::Message&& message) { channel_.send(std::move(message)); }
  void flush();
  /// See Channel::tick.
  Duration tick();
  void close(const wire::Goodbye& goodbye);

 private:
  void dial_once_resolved();
  void receive(ByteSpan frame, ByteSpan chunk, os::Descriptor segment);
  void deliver(std::vector<wire::Message> messages);
  void dial_bulk(const wire::BulkOffer& offer);
  void hang_up(Dialer::End how) const;
  template <class Work>
  void guarded(const Work& work);

  Network& network_;
  wire::Channel channel_;
  Callbacks callbacks_;
  bool closed_ = false;
  /// Empty until there is a socket.
  wire::Channel::Sink sink_;
  std::future<std::optional<Address>> lookup_;
  /// What the dialer has dialled, and when.
  Address dialled_;
  Time dialled_at_{};
  std::optional<Dialer> dialer_;
  std::optional<BulkLink> bulk_;
  /// Until then, large payloads wait for the bulk connection to open.
  Time bulk_due_ = Time::max();
  std::optional<LocalSocket> local_;
};

}  // namespace callsign::transport
