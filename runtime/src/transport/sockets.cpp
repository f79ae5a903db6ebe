#include "transport/sockets.hpp"

#include "text/digest.hpp"
#include "transport/bulk.hpp"
#include "transport/handshakes.hpp"

#include <callsign/error.hpp>

#include <fmt/core.h>
#include <sodium.h>
#include <zmq.hpp>

#include <array>
#include <cstring>

namespace callsign::transport {
namespace {

/// ZMQ_ZAP_ENFORCE_DOMAIN: stable builds have the option but don't declare it.
constexpr int zap_enforce_domain = 93;
constexpr int max_sockets = 16384;
/// Above what a channel's window can put in flight, so it is reached only if a peer never reads.
constexpr int max_unsent_frames = 20000;
constexpr int max_unread_frames = 256;
constexpr int linger_millis = 200;
constexpr int handshake_millis = 30000;
/// With ZeroMQ's default of 100, a flood fills the queue and a valid peer waits a second to retry.
constexpr int max_unaccepted_connections = 4096;

using Parts = std::span<const zmq::message_t>;

ByteSpan bytes_of(Parts parts, std::size_t position) {
  return position < parts.size()
             ? ByteSpan(parts[position].data<std::byte>(), parts[position].size())
             : ByteSpan();
}

/// Retries on EINTR, which ZeroMQ reports even for calls that don't block.
template <class Call>
auto uninterrupted(const Call& call) {
  while (true) {
    try {
      return call();
    } catch (const zmq::error_t& error) {
      if (error.num() != EINTR) {
        throw;
      }
    }
  }
}

/// A socket whose messages the loop delivers to a callback.
class Socket {
 public:
  Socket(EventLoop& loop, zmq::context_t& context, zmq::socket_type type,
         std::function<void(Parts)> receive)
      : raw(context, type), loop_(loop), receive_(std::move(receive)) {
    raw.set(zmq::sockopt::linger, 0);
    readable_ = loop.when_readable(
        descriptor, [this] { read_waiting(); },
        type == zmq::socket_type::dealer ? EventLoop::Waiter::any_thread : EventLoop::Waiter::loop);
  }

  void set_up_for_tcp(const Address& address) {
    raw.set(zmq::sockopt::maxmsgsize, static_cast<std::int64_t>(bounds::max_frame_bytes));
    raw.set(zmq::sockopt::sndhwm, max_unsent_frames);
    raw.set(zmq::sockopt::rcvhwm, max_unread_frames);
    raw.set(zmq::sockopt::linger, linger_millis);
    raw.set(zmq::sockopt::handshake_ivl, handshake_millis);
    raw.set(zmq::sockopt::ipv6, address.host.find(':') != std::string::npos);
  }

  bool send_part(zmq::message_t part, bool more) {
    const auto flags =
        zmq::send_flags::dontwait | (more ? zmq::send_flags::sndmore : zmq::send_flags::none);
    return uninterrupted([&] { return raw.send(part, flags); }).has_value();
  }

  bool send(const os::Buffer& frame, const os::Buffer& chunk) {
    bool sent = send_part({frame.data.get(), frame.size}, chunk.size > 0);
    if (sent && chunk.size > 0) {
      const auto release = [](void* /*data*/, void* owner) {
        delete static_cast<os::Buffer*>(owner);
      };
      sent = send_part(
          {const_cast<std::byte*>(chunk.data.get()), chunk.size, release, new os::Buffer(chunk)},
          false);
    }
    read_later_if_waiting();
    return sent;
  }

  /// Returns false if no message was waiting.
  bool read_one() {
    std::array<zmq::message_t, 8> parts;
    std::size_t count = 0;
    for (bool more = true; more; ++count) {
      zmq::message_t& part = parts[std::min(count, parts.size() - 1)];
      if (!uninterrupted([&] { return raw.recv(part, zmq::recv_flags::dontwait); })) {
        return false;
      }
      more = part.more();
    }
    receive_({parts.data(), std::min(count, parts.size())});
    return true;
  }

  /// ZMQ_FD signals only changes, and any use of the socket can swallow one.
  void read_later_if_waiting() {
    if (!read_posted_ &&
        (uninterrupted([&] { return raw.get(zmq::sockopt::events); }) & ZMQ_POLLIN) != 0) {
      read_posted_ = true;
      loop_.post([this, alive = std::weak_ptr<void>(readable_)] {
        if (!alive.expired()) {
          read_posted_ = false;
          read_waiting();
        }
      });
    }
  }

  zmq::socket_t raw;
  const int descriptor = raw.get(zmq::sockopt::fd);

 private:
  /// Reads only a few messages at a time, so that one busy peer can't starve the loop's other work.
  void read_waiting() {
    constexpr int max_batch = 8;
    for (int count = 0; count < max_batch; ++count) {
      if (!read_one()) {
        return;
      }
    }
    read_later_if_waiting();
  }

  EventLoop& loop_;
  std::function<void(Parts)> receive_;
  EventLoop::Subscription readable_;
  bool read_posted_ = false;
};

/// libzmq sets up OpenPGM with a process's first context and takes it down with the last, under no
/// lock. One context that is never ended keeps clusters on different threads from racing there.
zmq::context_t make_context() {
  [[maybe_unused]] static void* const lasting = ::zmq_ctx_new();
  return zmq::context_t(1, max_sockets);
}

}  // namespace

struct Network::State {
  EventLoop& loop;
  ClusterKey::Pair server;
  ClusterKey::Pair client;
  BulkThreads bulk_threads;
  zmq::context_t context = make_context();
  std::uint64_t monitors = 0;
};

Network::Network(EventLoop& loop, const ClusterKey& key)
    : state_(new State{loop, key.server_pair(), key.client_pair(), {loop, key.bulk_key()}}) {}

Network::~Network() = default;

EventLoop& Network::loop() const { return state_->loop; }

BulkThreads& Network::bulk_threads() const { return state_->bulk_threads; }

std::string Network::local_name(const std::string& address) const {
  return "callsign-" + digest({"local", state_->client.secret_key, address});
}

struct Listener::State {
  State(Network::State& network, Receive receive)
      : client_key(network.client.public_key),
        gate(network.loop, network.context, zmq::socket_type::rep,
             [this](Parts parts) { answer_zap(parts); }),
        router(network.loop, network.context, zmq::socket_type::router,
               [receive = std::move(receive)](Parts parts) {
                 // Surplus parts are passed on as an empty frame, which the receiver rejects.
                 receive(parts[0].to_string(), parts.size() > 3 ? ByteSpan() : bytes_of(parts, 1),
                         bytes_of(parts, 2));
               }),
        monitor(network.loop, network.context, zmq::socket_type::pair,
                [this](Parts parts) { observe(parts); }) {}

  State(const State&) = delete;
  State& operator=(const State&) = delete;
  // An event for a monitor whose reader is gone would block ZeroMQ's I/O thread.
  ~State() { zmq_socket_monitor(router.raw.handle(), nullptr, 0); }

  void observe(Parts parts) {
    struct [[gnu::packed]] {
      std::uint16_t kind;
      std::int32_t descriptor;
    } event{};
    std::memcpy(&event, parts[0].data(), sizeof event);
    if (event.kind == ZMQ_EVENT_ACCEPTED) {
      handshakes.accepted(event.descriptor);
    } else {
      handshakes.forget(event.descriptor);
    }
  }

  /// Answers a ZAP request (RFC 27). Without this, CURVE admits anyone who knows our public key.
  void answer_zap(Parts request) {
    const ByteSpan offered = bytes_of(request, 6);
    const bool admitted = os::as_text(bytes_of(request, 5)) == "CURVE" &&
                          offered.size() == client_key.size() &&
                          sodium_memcmp(offered.data(), client_key.data(), offered.size()) == 0;
    const std::array<std::string_view, 6> reply{
        "1.0", os::as_text(bytes_of(request, 1)), admitted ? "200" : "400", "", "", ""};
    for (const std::string_view& part : reply) {
      gate.send_part({part.data(), part.size()}, &part != &reply.back());
    }
  }

  Address address;
  std::string client_key;
  Socket gate;
  Socket router;
  Socket monitor;
  PendingHandshakes handshakes{0};
  EventLoop::Subscription on_tick;
};

Listener::Listener(Network& network, const Address& address, Receive receive)
    : state_(std::make_unique<State>(*network.state_, std::move(receive))) {
  state_->gate.raw.bind("inproc://zeromq.zap.01");
  zmq::socket_t& router = state_->router.raw;
  Address bound = address.resolved().value_or(address);
  state_->router.set_up_for_tcp(bound);
  router.set(zmq::sockopt::router_mandatory, true);
  router.set(zmq::sockopt::curve_server, true);
  router.set(zmq::sockopt::curve_secretkey, network.state_->server.secret_key);
  router.set(zmq::sockopt::zap_domain, "callsign");
  router.set(zmq::sockopt::integral_option<zap_enforce_domain, int>(), 1);
  router.set(zmq::sockopt::backlog, max_unaccepted_connections);
  const char* events = "inproc://listener-events";
  if (zmq_socket_monitor(router.handle(), events, ZMQ_EVENT_ACCEPTED | ZMQ_EVENT_DISCONNECTED) !=
      0) {
    throw zmq::error_t();
  }
  // With a limit, a flood could block ZeroMQ's I/O thread.
  state_->monitor.raw.set(zmq::sockopt::rcvhwm, 0);
  uninterrupted([&] { state_->monitor.raw.connect(events); });
  for (;; ++bound.port) {
    try {
      uninterrupted([&] { router.bind("tcp://" + bound.text()); });
      break;
    } catch (const zmq::error_t& error) {
      if (error.num() != EADDRINUSE || bound.port >= address.last_port) {
        throw BadOption(fmt::format(
            "cannot listen on {}{}: {}", address.text(),
            address.last_port > address.port ? fmt::format("-{}", address.last_port) : "",
            error.what()));
      }
    }
  }
  const std::string endpoint = router.get(zmq::sockopt::last_endpoint);
  state_->address = {
      bound.host, static_cast<std::uint16_t>(std::stoi(endpoint.substr(endpoint.rfind(':') + 1)))};
  state_->handshakes = PendingHandshakes(state_->address.port);
  state_->on_tick = network.loop().every(bounds::tick, [this] { state_->handshakes.tick(); });
  state_->monitor.read_later_if_waiting();
  state_->gate.read_later_if_waiting();
  state_->router.read_later_if_waiting();
}

Listener::~Listener() = default;

const Address& Listener::address() const { return state_->address; }

bool Listener::send(const Peer& peer, const os::Buffer& frame, const os::Buffer& chunk) {
  Socket& router = state_->router;
  try {
    if (router.send_part({peer.data(), peer.size()}, true)) {
      return router.send(frame, chunk);
    }
  } catch (const zmq::error_t& error) {
    if (error.num() != EHOSTUNREACH) {
      throw;
    }
  }
  router.read_later_if_waiting();
  return false;
}

struct Dialer::State {
  State(Network::State& network, Receive receive, Ended on_end)
      : ended(std::move(on_end)),
        monitor(network.loop, network.context, zmq::socket_type::pair,
                [this](Parts parts) { observe(parts); }),
        dealer(network.loop, network.context, zmq::socket_type::dealer,
               [receive = std::move(receive)](Parts parts) {
                 receive(parts.size() > 2 ? ByteSpan() : bytes_of(parts, 0), bytes_of(parts, 1));
               }) {}

  State(const State&) = delete;
  State& operator=(const State&) = delete;

  ~State() {
    // An event for a monitor whose reader is gone would block ZeroMQ's I/O thread.
    zmq_socket_monitor(dealer.raw.handle(), nullptr, 0);
    if (!established || !ended) {
      const int none = 0;
      zmq_setsockopt(dealer.raw.handle(), ZMQ_LINGER, &none, sizeof none);
    }
  }

  void observe(Parts parts) {
    std::uint16_t event = 0;
    std::memcpy(&event, parts[0].data(), sizeof event);
    if (event == ZMQ_EVENT_HANDSHAKE_SUCCEEDED) {
      established = true;
    } else if (ended) {
      while (dealer.read_one()) {
      }
      const bool connected = event != ZMQ_EVENT_CLOSED;
      std::exchange(
          ended, nullptr)(established ? End::closed : (connected ? End::rejected : End::refused));
    }
  }

  Ended ended;
  bool established = false;
  Socket monitor;
  Socket dealer;
};

Dialer::Dialer(Network& network, const Address& address, Receive receive, Ended ended) {
  Network::State& shared = *network.state_;
  try {
    state_ = std::make_unique<State>(shared, std::move(receive), std::move(ended));
    zmq::socket_t& dealer = state_->dealer.raw;
    const std::string events = fmt::format("inproc://monitor-{}", ++shared.monitors);
    if (zmq_socket_monitor(
            dealer.handle(), events.c_str(),
            ZMQ_EVENT_HANDSHAKE_SUCCEEDED | ZMQ_EVENT_CLOSED | ZMQ_EVENT_DISCONNECTED) != 0) {
      throw zmq::error_t();
    }
    uninterrupted([&] { state_->monitor.raw.connect(events); });
    state_->dealer.set_up_for_tcp(address);
    dealer.set(zmq::sockopt::reconnect_ivl, -1);
    dealer.set(zmq::sockopt::curve_serverkey, shared.server.public_key);
    dealer.set(zmq::sockopt::curve_publickey, shared.client.public_key);
    dealer.set(zmq::sockopt::curve_secretkey, shared.client.secret_key);
    uninterrupted([&] { dealer.connect("tcp://" + address.text()); });
    state_->monitor.read_later_if_waiting();
  } catch (const zmq::error_t& error) {
    throw Unreachable(error.what());
  } catch (const std::system_error& error) {
    throw Unreachable(error.what());
  }
}

Dialer::~Dialer() = default;

int Dialer::descriptor() const { return state_->dealer.descriptor; }

void Dialer::send(const os::Buffer& frame, const os::Buffer& chunk) {
  // This fails only once the connection has ended, which the monitor reports.
  state_->dealer.send(frame, chunk);
}

}  // namespace callsign::transport
