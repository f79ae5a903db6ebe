#include "echo.hpp"

#include "os/process.hpp"
#include "transport/cluster_key.hpp"

#include <sys/prctl.h>
#include <unistd.h>
#include <zmq.hpp>

#include <array>
#include <csignal>
#include <stdexcept>

namespace bench {

namespace os = callsign::os;
using callsign::transport::ClusterKey;

void serve_echo() {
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
    socket.send(message, zmq::send_flags::none);
  }
}

struct Echo::State {
  std::pair<os::Descriptor, os::Descriptor> link = os::make_socket_pair();
  os::Process server{
      {.arguments = {"/proc/self/exe", echo_argument}, .descriptors = {link.second.get(), 1, 2}}};
  zmq::context_t context;
  zmq::socket_t socket{context, zmq::socket_type::dealer};
};

Echo::Echo() : state_(std::make_unique<State>()) {
  constexpr int patience_millis = 30'000;
  const ClusterKey key = ClusterKey::generate();
  state_->link.second = {};
  os::write_all(state_->link.first.get(), key.text());
  std::string endpoint;
  os::read_some(state_->link.first.get(), endpoint);
  zmq::socket_t& socket = state_->socket;
  socket.set(zmq::sockopt::linger, 0);
  socket.set(zmq::sockopt::rcvtimeo, patience_millis);
  socket.set(zmq::sockopt::curve_serverkey, key.server_pair().public_key);
  socket.set(zmq::sockopt::curve_publickey, key.client_pair().public_key);
  socket.set(zmq::sockopt::curve_secretkey, key.client_pair().secret_key);
  socket.connect(endpoint);
}

Echo::~Echo() = default;

void Echo::exchange(std::int64_t count, std::int64_t window) {
  std::array<std::int64_t, 16> words{};
  for (std::int64_t sent = 0, received = 0; received < count; ++received) {
    for (; sent < count && sent - received < window; ++sent) {
      words[0] = sent;
      state_->socket.send(zmq::buffer(words), zmq::send_flags::none);
    }
    if (!state_->socket.recv(zmq::buffer(words)) || words[0] != received) {
      throw std::runtime_error("the echo gave a wrong reply, or none");
    }
  }
}

}  // namespace bench
