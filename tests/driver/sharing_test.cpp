// Who gets a CPU, with real workers. tests/simulation measures the shares exactly.
#include "support/checks.hpp"

#include <array>

namespace callsign::test {
namespace {

/// Teaches driver and worker that `probe.gate` is short, so that they send it ahead.
void warm_up(const Cluster& cluster) { cluster.map("probe.gate", Words(2000, "")); }

}  // namespace

TEST_SUITE_BEGIN("driver");

TEST_CASE("a second driver is served long before the first one's backlog is") {
  const Folder folder;
  const Worker worker(folder / "lab");
  const Cluster greedy = Cluster::connect(folder / "lab");
  const Cluster modest = Cluster::connect(folder / "lab");
  std::vector<Future<Value>> backlog;
  while (backlog.size() < 100'000) {
    backlog.push_back(greedy.submit("probe.mix", 0, 1000));
  }
  backlog.front().wait();
  const auto count_done = [&] {
    return std::partition_point(backlog.begin(), backlog.end(),
                                [](const auto& future) { return future.done(); }) -
           backlog.begin();
  };
  const auto done_before = count_done();
  CHECK(modest.map("probe.mix", List(50, 1), List(50, 1000)).back() == Value(38));
  CHECK(count_done() - done_before < 5000);
  CHECK_FALSE(backlog.back().done());
  CHECK(modest.workers().at(0).drivers == 2);
  greedy.close({.cancel = true});
}

TEST_CASE("tasks sent ahead of one that turns out long move to a free CPU") {
  for (const int workers : {1, 2}) {
    const Cluster cluster = probe_cluster(workers, 2 / workers);
    warm_up(cluster);
    const Gate gate;
    const Future<Value> slow = cluster.submit("probe.gate", gate.path());
    CHECK(cluster.map("probe.gate", Words(3000, "")).size() == 3000);
    CHECK_FALSE(slow.done());
  }
}

TEST_CASE("a task that needs every CPU is not passed by smaller ones") {
  const Cluster cluster = probe_cluster(1, 2);
  const std::array<Gate, 3> gates;
  cluster.submit("probe.gate", gates[0].path());
  gates[0].await_arrival();
  cluster.options({.cpus = 2}).submit("probe.gate", gates[1].path());
  cluster.submit("probe.gate", gates[2].path());
  REQUIRE(eventually([&] { return cluster.workers().at(0).queued == 1; }));
  CHECK(gates[1].arrivals() == 0);
  gates[0].open();
  gates[1].await_arrival();
  CHECK(gates[2].arrivals() == 0);
  gates[1].open();
  gates[2].await_arrival();
}

TEST_CASE("a worker that joins in the middle of a run gets work") {
  const Folder folder;
  const Worker first(folder / "lab");
  const Cluster cluster = Cluster::connect(folder / "lab");
  const Gate gate;
  cluster.submit("probe.gate", gate.path());
  const Future<Value> waiting = cluster.submit("probe.add", 1);
  const Worker second(folder / "lab");
  CHECK(waiting.record().worker == second.record().id);
}

TEST_CASE("a worker under two addresses is used once") {
  const Folder folder;
  const Worker worker(folder / "lab");
  const std::string address = worker.record().address;
  const Cluster cluster = Cluster::connect(
      folder / "lab", {.addresses = {address, "localhost" + address.substr(address.find(':'))}});
  CHECK(serving(cluster) == 1);
  CHECK(cluster.submit("probe.add", 1).get() == Value(11));
}

TEST_SUITE_END();
}  // namespace callsign::test
