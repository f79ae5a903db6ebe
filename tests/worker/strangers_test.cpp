// Each test starts a worker of its own on loopback, and knocks only there.
#include "os/process_table.hpp"
#include "support/checks.hpp"
#include "wire/frame_codec.hpp"

#include <zmq.hpp>

namespace callsign::test {
namespace {

/// Says Hello with the given CURVE keys, or none. Returns whether anything came back before the
/// worker hung up.
bool gets_an_answer(const std::string& address, const std::string& server_key,
                    const transport::ClusterKey::Pair& client) {
  zmq::context_t context;
  zmq::socket_t events(context, zmq::socket_type::pair);
  zmq::socket_t socket(context, zmq::socket_type::dealer);
  socket.set(zmq::sockopt::linger, 0);
  socket.set(zmq::sockopt::reconnect_ivl, -1);
  if (!server_key.empty()) {
    socket.set(zmq::sockopt::curve_serverkey, server_key);
    socket.set(zmq::sockopt::curve_publickey, client.public_key);
    socket.set(zmq::sockopt::curve_secretkey, client.secret_key);
  }
  zmq_socket_monitor(socket.handle(), "inproc://events", ZMQ_EVENT_DISCONNECTED);
  events.connect("inproc://events");
  socket.connect("tcp://" + address);
  const wire::Message hello = wire::Hello{.driver = "a stranger"};
  const os::Buffer frame = wire::encode_frame(0, {&hello, 1});
  socket.send(zmq::buffer(frame.data.get(), frame.size), zmq::send_flags::dontwait);

  std::vector<zmq::pollitem_t> items{{socket.handle(), 0, ZMQ_POLLIN, 0},
                                     {events.handle(), 0, ZMQ_POLLIN, 0}};
  const int ready = zmq::poll(items, std::chrono::milliseconds(patience));
  zmq_socket_monitor(socket.handle(), nullptr, 0);
  REQUIRE(ready > 0);
  return items[0].revents != 0;
}

}  // namespace

TEST_SUITE_BEGIN("strangers");

TEST_CASE("no key, a wrong key, or only the worker's public key gets nothing") {
  const Folder folder;
  const Worker worker(folder / "lab");
  const std::string address = worker.record().address;
  const transport::ClusterKey ours = ClusterDirectory(folder / "lab").key();
  const transport::ClusterKey theirs = transport::ClusterKey::generate();
  const std::string server = ours.server_pair().public_key;

  CHECK_FALSE(gets_an_answer(address, "", {}));
  CHECK_FALSE(gets_an_answer(address, theirs.server_pair().public_key, theirs.client_pair()));
  CHECK_FALSE(gets_an_answer(address, server, theirs.client_pair()));
  CHECK_FALSE(gets_an_answer(address, server,
                             {ours.client_pair().public_key, theirs.client_pair().secret_key}));
  CHECK(worker.log() != has("a stranger"));
  CHECK(gets_an_answer(address, server, ours.client_pair()));
}

TEST_CASE("a driver with a wrong key, or none, says Unauthorized") {
  const Folder folder;
  const Worker worker(folder / "lab");
  const Words addresses{worker.record().address};
  const std::string wrong = folder.write("wrong", transport::ClusterKey::generate().text());
  CHECK(error_of([&] { Cluster::connect(folder / "lab", {.key_file = wrong}); }) ==
        has("Unauthorized", "another key"));
  CHECK(error_of([&] {
          Cluster::connect("default", {addresses, wrong});
        }) == has("Unauthorized", addresses[0]));
  CHECK(error_of([&] { Cluster::connect(folder / "elsewhere", {addresses}); }) ==
        has("Unauthorized", "no key"));
  CHECK(error_of([&] {
          Cluster::connect("default", {addresses, folder.write("empty", "")});
        }) == has("Unauthorized", "not a cluster key"));
  std::filesystem::rename(folder / "lab/key", folder / "moved");
  CHECK(error_of([&] { Cluster::connect(folder / "lab"); }) == has("Unauthorized", "No such file"));
  CHECK(Cluster::connect("default", {addresses, folder / "moved"}).submit("probe.add", 1).get() ==
        Value(11));
}

TEST_CASE("the key is in no argument, variable, record or log") {
  const Folder folder;
  const Worker worker(folder / "lab");
  const Cluster joined = Cluster::connect(folder / "lab");
  const Cluster owned = probe_cluster();
  REQUIRE(eventually([&] { return worker.log() == has("joined"); }));
  const std::string secret = folder.read("lab/key").substr(15, 64);
  std::string seen = worker.log() + to_json(worker.record().to_value()) +
                     run({"status", "--json", "--cluster", folder / "lab"}).out;
  for (const Cluster& cluster : {joined, owned}) {
    for (const pid_t pid : os::process_tree(cluster.workers().at(0).pid)) {
      for (const char* file : {"/cmdline", "/environ"}) {
        seen += os::read_file("/proc/" + std::to_string(pid) + file, mebibyte);
      }
    }
  }
  CHECK(static_cast<bool>(seen == has("--launch=owned", "CALLSIGN_HOME", "joined")));
  CHECK_FALSE(static_cast<bool>(seen == has(secret)));
  CHECK_FALSE(static_cast<bool>(seen == has("callsign-key-1")));
}

TEST_SUITE_END();
}  // namespace callsign::test
