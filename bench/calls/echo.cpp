// The floors: a bare ZeroMQ echo with CURVE over loopback TCP, between two processes.
#include "../stopwatch.hpp"
#include "bounds.hpp"
#include "os/process.hpp"
#include "requests.hpp"
#include "transport/cluster_key.hpp"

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

constexpr const char* server_argument = "--serve";
constexpr auto chunk_bytes = static_cast<std::int64_t>(callsign::mebibyte);
using Small = std::array<std::int64_t, 16>;

/// Sends back the first 128 bytes of each message.
void serve() {
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  std::string key;
  os::read_some(STDIN_FILENO, key);
  zmq::context_t context;
  zmq::socket_t socket(context, zmq::socket_type::dealer);
  socket.set(zmq::sockopt::curve_server, true);
  socket.set(zmq::sockopt::curve_secretkey,
             ClusterKey::parse(key, "the key").server_pair().secret_key);
  socket.bind("tcp://127.0.0.1:*");
  os::write_all(STDIN_FILENO, socket.get(zmq::sockopt::last_endpoint));
  for (zmq::message_t message; socket.recv(message);) {
    if (message.size() > sizeof(Small)) {
      message = zmq::message_t(message.data(), sizeof(Small));
    }
    socket.send(message, zmq::send_flags::none);
  }
}

class Client {
 public:
  Client() {
    constexpr int patience_millis = 30'000;
    const ClusterKey key = ClusterKey::generate();
    link_.second = {};
    os::write_all(link_.first.get(), key.text());
    std::string endpoint;
    os::read_some(link_.first.get(), endpoint);
    socket_.set(zmq::sockopt::linger, 0);
    socket_.set(zmq::sockopt::rcvtimeo, patience_millis);
    socket_.set(zmq::sockopt::curve_serverkey, key.server_pair().public_key);
    socket_.set(zmq::sockopt::curve_publickey, key.client_pair().public_key);
    socket_.set(zmq::sockopt::curve_secretkey, key.client_pair().secret_key);
    socket_.connect(endpoint);
    echo(1, 1);
  }

  /// With at most `window` in flight.
  double echo(std::int64_t count, std::int64_t window) {
    return seconds_for([&] {
      exchange(count, window, [&](std::int64_t number) {
        const Small words{number};
        socket_.send(zmq::buffer(words), zmq::send_flags::none);
      });
    });
  }

  /// The chunks go from where they lie, and the other end keeps none.
  double pass_array(std::int64_t count, std::int64_t bytes) {
    constexpr std::int64_t window = 8;
    std::vector<char> array(static_cast<std::size_t>(bytes), 1);
    return seconds_for([&] {
      for (std::int64_t call = 0; call < count; ++call) {
        exchange(bytes / chunk_bytes, window, [&](std::int64_t number) {
          char* chunk = array.data() + number * chunk_bytes;
          std::memcpy(chunk, &number, sizeof number);
          socket_.send(zmq::message_t(chunk, chunk_bytes, nullptr), zmq::send_flags::none);
        });
      }
    });
  }

 private:
  template <class Send>
  void exchange(std::int64_t count, std::int64_t window, const Send& send) {
    Small words{};
    for (std::int64_t sent = 0, received = 0; received < count; ++received) {
      for (; sent < count && sent - received < window; ++sent) {
        send(sent);
      }
      check(socket_.recv(zmq::buffer(words)) ? words[0] : -1, received);
    }
  }

  std::pair<os::Descriptor, os::Descriptor> link_ = os::make_socket_pair();
  os::Process server_{{.arguments = {"/proc/self/exe", server_argument},
                       .descriptors = {link_.second.get(), 2, 2}}};
  zmq::context_t context_;
  zmq::socket_t socket_{context_, zmq::socket_type::dealer};
};

Figures answer(std::optional<Client>& client, const std::string& workload, const Numbers& numbers) {
  constexpr std::int64_t pipelined = 1000;
  if (workload == "start") {
    return {seconds_for([&] { client.emplace(); })};
  }
  if (workload == "array") {
    return {client.value().pass_array(numbers.at(0), numbers.at(1))};
  }
  return {client.value().echo(numbers.at(0), workload == "round_trip" ? 1 : pipelined)};
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) try {
  if (argc > 1 && std::string_view(argv[1]) == bench::server_argument) {
    bench::serve();
    return 0;
  }
  std::optional<bench::Client> client;
  return bench::serve_requests([&](const std::string& workload, const bench::Numbers& numbers) {
    return bench::answer(client, workload, numbers);
  });
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
