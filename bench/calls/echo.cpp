// bench_echo FLOOR: a bare echo between two processes. The floors are ZeroMQ by `tcp` on loopback
// or by `ipc`; by TCP with `curve`, and that `relayed` through a third process; and a TCP `socket`.
#include "../stopwatch.hpp"
#include "bounds.hpp"
#include "os/process.hpp"
#include "requests.hpp"
#include "transport/cluster_key.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/prctl.h>
#include <unistd.h>
#include <zmq.hpp>

#include <array>
#include <csignal>
#include <cstring>

namespace bench {
namespace {

namespace os = callsign::os;
using callsign::transport::ClusterKey;

/// Each message starts with one, which is sent back: its number, and its size.
using Head = std::array<std::int64_t, 16>;

/// One end of a connection.
class Wire {
 public:
  virtual ~Wire() = default;
  /// The bytes stay as they are until they are answered.
  virtual void send(std::string_view bytes) = 0;
  /// Keeps only the head.
  virtual Head receive() = 0;

  std::string endpoint;
};

class ZeroMq final : public Wire {
 public:
  /// With no `target`, it listens.
  ZeroMq(const std::string& floor, const ClusterKey& key, const std::string& target) {
    socket.set(zmq::sockopt::linger, 0);
    const bool is_encrypted = floor == "curve" || floor == "relayed";
    if (is_encrypted && target.empty()) {
      socket.set(zmq::sockopt::curve_server, true);
      socket.set(zmq::sockopt::curve_secretkey, key.server_pair().secret_key);
    } else if (is_encrypted) {
      socket.set(zmq::sockopt::curve_serverkey, key.server_pair().public_key);
      socket.set(zmq::sockopt::curve_publickey, key.client_pair().public_key);
      socket.set(zmq::sockopt::curve_secretkey, key.client_pair().secret_key);
    }
    if (target.empty()) {
      socket.bind(floor == "ipc" ? "ipc://@callsign-echo-" + std::to_string(::getpid())
                                 : "tcp://127.0.0.1:*");
      endpoint = socket.get(zmq::sockopt::last_endpoint);
    } else {
      socket.connect(target);
    }
  }

  void send(std::string_view bytes) override {
    socket.send(bytes.size() == sizeof(Head)
                    ? zmq::message_t(bytes.data(), bytes.size())
                    : zmq::message_t(const_cast<char*>(bytes.data()), bytes.size(), nullptr),
                zmq::send_flags::none);
  }

  Head receive() override {
    Head head{};
    check(socket.recv(zmq::buffer(head)) ? 1 : 0, 1);
    return head;
  }

  static inline zmq::context_t context;
  zmq::socket_t socket{context, zmq::socket_type::dealer};
};

class TcpSocket final : public Wire {
 public:
  explicit TcpSocket(const std::string& target) {
    sockaddr_in address{AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
    auto* general = reinterpret_cast<sockaddr*>(&address);
    socklen_t size = sizeof address;
    const int yes = 1;
    ::setsockopt(socket_.get(), IPPROTO_TCP, TCP_NODELAY, &yes, sizeof yes);
    if (target.empty()) {
      os::checked(::bind(socket_.get(), general, size), "bind");
      os::checked(::listen(socket_.get(), 1), "listen");
      ::getsockname(socket_.get(), general, &size);
      endpoint = std::to_string(address.sin_port);
    } else {
      address.sin_port = static_cast<in_port_t>(std::stoi(target));
      os::checked(::connect(socket_.get(), general, size), "connect");
    }
  }

  void send(std::string_view bytes) override { os::write_all(socket_.get(), bytes); }

  Head receive() override {
    if (!std::exchange(endpoint, "").empty()) {
      socket_ = os::Descriptor(os::checked(::accept(socket_.get(), nullptr, nullptr), "accept"));
    }
    Head head{};
    read(head.data(), sizeof head);
    for (auto left = static_cast<std::size_t>(head[1]) - sizeof head; left > 0;) {
      left -= read(discarded_.data(), std::min(left, discarded_.size()));
    }
    return head;
  }

 private:
  std::size_t read(void* to, std::size_t size) const {
    check(::recv(socket_.get(), to, size, MSG_WAITALL), static_cast<std::int64_t>(size));
    return size;
  }

  os::Descriptor socket_{::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)};
  std::vector<char> discarded_ = std::vector<char>(callsign::mebibyte);
};

std::unique_ptr<Wire> make_wire(const std::string& floor, const ClusterKey& key,
                                const std::string& target) {
  if (floor == "socket") {
    return std::make_unique<TcpSocket>(target);
  }
  return std::make_unique<ZeroMq>(floor, key, target);
}

/// The other process, which is killed with this.
struct Server {
  Server(const std::string& floor, const ClusterKey& key)
      : process({.arguments = {"/proc/self/exe", floor, "--serve"},
                 .descriptors = {link.second.get(), 2, 2}}) {
    link.second = {};
    os::write_all(link.first.get(), key.text());
    os::read_some(link.first.get(), endpoint);
  }

  std::pair<os::Descriptor, os::Descriptor> link = os::make_socket_pair();
  os::Process process;
  std::string endpoint;
};

void serve(const std::string& floor) {
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  std::string text;
  os::read_some(STDIN_FILENO, text);
  const ClusterKey key = ClusterKey::parse(text, "the key");
  const std::unique_ptr<Wire> wire = make_wire(floor, key, "");
  os::write_all(STDIN_FILENO, wire->endpoint);
  if (floor == "relayed") {
    const Server last("curve", key);
    ZeroMq onward(floor, key, last.endpoint);
    zmq::proxy(dynamic_cast<ZeroMq&>(*wire).socket, onward.socket);
  }
  while (true) {
    const Head head{wire->receive()[0], sizeof(Head)};
    wire->send(os::as_text(std::as_bytes(std::span(head))));
  }
}

/// Sends `count` times `bytes`, in messages of `size`, with at most `window` unanswered.
double exchange(Wire& wire, std::int64_t count, std::int64_t bytes, std::int64_t size,
                std::int64_t window) {
  std::vector<char> all(static_cast<std::size_t>(bytes), 1);
  const std::int64_t messages = bytes / size;
  return seconds_for([&] {
    for (std::int64_t call = 0; call < count; ++call) {
      for (std::int64_t sent = 0, received = 0; received < messages; ++received) {
        for (; sent < messages && sent - received < window; ++sent) {
          const Head head{sent, size};
          std::memcpy(all.data() + sent * size, head.data(), sizeof head);
          wire.send({all.data() + sent * size, static_cast<std::size_t>(size)});
        }
        check(wire.receive()[0], received);
      }
    }
  });
}

double run(Wire& wire, const std::string& workload, const Numbers& numbers) {
  constexpr std::int64_t small = sizeof(Head);
  const std::int64_t count = numbers.at(0);
  if (workload == "array" || workload == "frame") {
    const std::int64_t bytes = numbers.at(1);
    return exchange(wire, count, bytes, workload == "frame" ? bytes : 1 << 20, 8);
  }
  return exchange(wire, 1, count * small, small, workload == "submit" ? 1000 : 1);
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) try {
  const std::string floor = argc > 1 ? argv[1] : "curve";
  if (argc > 2) {
    bench::serve(floor);
  }
  const auto key = bench::ClusterKey::generate();
  const bench::Server server(floor, key);
  const std::unique_ptr<bench::Wire> wire = bench::make_wire(floor, key, server.endpoint);
  return bench::serve_requests([&](const std::string& workload, const bench::Numbers& numbers) {
    return bench::Figures{bench::run(*wire, workload, numbers)};
  });
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
