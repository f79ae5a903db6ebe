#pragma once

#include "transport/local_socket.hpp"
#include "transport/sockets.hpp"
#include "wire/channel.hpp"

#include <future>

namespace callsign::transport {

/// A connection to a worker, as messages: by its local socket if it is on this host, else by TCP.
class Client {
 public:
  /// No callback may destroy the client, and none is called after `close`.
  struct Callbacks {
    /// May throw an Error, which goes to `failed`.
    std::function<void(wire::Message&& message)> receive;
    std::function<void(Dialer::End how)> hung_up;
    std::function<void(ErrorKind kind, const std::string& reason)> failed;
    /// There may be something to flush.
    std::function<void()> stirred;
  };

  /// `address` is the one that the worker advertises. TCP goes to `route`, if that is given. Throws
  /// Unreachable or BadOption if it can't even try.
  Client(Network& network, const std::string& address, wire::Channel channel, Callbacks callbacks,
         const std::string& route = "");
  Client(const Client&) = delete;
  Client& operator=(const Client&) = delete;

  bool is_local() const { return local_.has_value(); }
  /// For EventLoop::attend, once the worker has answered.
  int descriptor() const { return local_ ? local_->descriptor() : dialer_->descriptor(); }
  const wire::Channel& channel() const { return channel_; }

  void send(wire::Message&& message) { channel_.send(std::move(message)); }
  void flush();
  /// As Channel::tick.
  Duration tick();
  void close(const wire::Goodbye& goodbye);

 private:
  void dial_once_resolved();
  void receive(ByteSpan frame, ByteSpan chunk, os::Descriptor segment);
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
  std::optional<Dialer> dialer_;
  std::optional<LocalSocket> local_;
};

}  // namespace callsign::transport
