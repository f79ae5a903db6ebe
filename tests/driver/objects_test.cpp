// References, futures as arguments, the workers' stores, and shared memory.
#include "os/host.hpp"
#include "support/checks.hpp"

#include <csignal>

namespace callsign::test {
namespace {

/// The elements of an i64 tensor of 1 MiB.
constexpr Index mib = mebibyte / sizeof(Index);

Tensor all(Index value, Index count) {
  return Tensor::of(std::vector<Index>(static_cast<std::size_t>(count), value));
}

template <class T>
Future<T> finished(Future<T> future) {
  REQUIRE(future.wait_for(patience));
  REQUIRE(future.error() == nullptr);
  return future;
}

bool eventually_holds(const Cluster& cluster, std::uint64_t objects) {
  return eventually([&] { return sum_of(cluster, &WorkerInfo::objects) == objects; });
}

}  // namespace

TEST_SUITE_BEGIN("objects");

TEST_CASE("100 tasks on one 256 MiB array move it once per worker, and once from the driver") {
  const Index count = (sanitized ? 16 : 256) * mib;
  const auto bytes = static_cast<std::uint64_t>(count) * sizeof(Index);
  const Cluster cluster = probe_cluster(3);
  const Ref data = cluster.put(all(1, count));
  std::array<Gate, 3> gates;
  std::vector<Future<Value>> futures;
  // Each worker must have it, since only it is free when its turn comes.
  for (const Gate& gate : gates) {
    futures.push_back(finished(cluster.submit("probe.total", data)));
    cluster.submit("probe.gate", gate.path());
    gate.await_arrival();
  }
  std::for_each(gates.begin(), gates.end(), std::mem_fn(&Gate::open));
  while (futures.size() < 100) {
    futures.push_back(cluster.submit("probe.total", data));
  }
  for (const Future<Value>& future : futures) {
    CHECK(future.get() == Value(count));
  }
  REQUIRE(eventually_holds(cluster, 3));
  CHECK(sum_of(cluster, &WorkerInfo::bytes_sent) / bytes == 1);
  CHECK(sum_of(cluster, &WorkerInfo::bytes_from_peers) / bytes == 2);
}

TEST_CASE("the same bytes are not sent again, by this driver or another, and go with the last") {
  const Lab lab;
  const Worker worker(lab.path);
  std::optional<Cluster> first = lab.connect();
  const Cluster second = lab.connect();
  const Ref original = first->put(all(2, mib));
  CHECK(first->submit("probe.total", original).get() == Value(2 * mib));
  CHECK(first->submit("probe.total", first->put(all(2, mib))).get() == Value(2 * mib));
  CHECK(sum_of(*first, &WorkerInfo::bytes_sent) / mebibyte == 1);

  std::optional<Ref> again = second.put(all(2, mib));
  CHECK(second.submit("probe.total", *again).get() == Value(2 * mib));
  CHECK(sum_of(second, &WorkerInfo::bytes_sent) < kibibyte);
  CHECK(error_of([&] { second.submit("probe.total", original); }) ==
        has("NotData", "that made it"));
  CHECK(error_of([&] { second.submit("probe.dot", *again, *again); }) ==
        has("SignatureMismatch", "expected f32[n], got i64[131072]"));

  const Future<Value> result = finished(first->submit("probe.filled", mib, 1));
  CHECK(eventually_holds(second, 2));
  first.reset();
  CHECK(eventually_holds(second, 1));
  CHECK(result.get() == Value(all(1, mib)));
  again.reset();
  CHECK(eventually_holds(second, 0));
}

TEST_CASE("what the calls of a map share is sent once") {
  const Cluster cluster = probe_cluster();
  const std::vector<Index> values{1, 2, 3, 4};
  const std::vector<Value> results = cluster.map("probe.filled", std::vector<Index>(4, 1), values,
                                                 keyword("others", List{all(10, mib)}));
  CHECK(results.back() == Value(all(14, 1)));
  const auto total = cluster.function<Index(Tensor, Index)>("probe.total");
  CHECK(total.map(cluster.put(all(1, mib)), values) == std::vector<Index>(4, mib));
  CHECK(sum_of(cluster, &WorkerInfo::bytes_sent) / mebibyte == 2);
}

TEST_CASE("futures stand for arguments and their parts, and a failure names its first cause") {
  const Cluster cluster = probe_cluster(2);
  const auto add = cluster.function<Index(Index, Index)>("probe.add");
  const Future<Index> three = add.submit(1, 2);
  CHECK(add.submit(three, cluster.put(4)).get() == 7);
  CHECK(cluster.submit("probe.echo", Dict{{"a", List{three, 5, three}}}).get() ==
        json(R"({"a": [3, 5, 3]})"));
  CHECK(error_of(cluster.submit("probe.join@2", three)) ==
        has("SignatureMismatch", "expected str, got int 3"));
  CHECK(error_of([&] { cluster.submit("probe.echo", three.then([](Index x) { return x; })); }) ==
        has("NotData", "continuation"));
  CHECK(error_of([&] { cluster.put(List{three}); }) ==
        has("NotData", "only in a call's arguments"));

  const Gate gate;
  const Future<Value> held = cluster.submit("probe.gate", gate.path());
  Future<Value> good = cluster.submit("probe.mix", 0);
  Future<Value> bad = cluster.submit("probe.score", 13);
  const Future<Value> mixed = cluster.submit("probe.echo", List{held, bad});
  for (int link = 0; link < 2000; ++link) {
    good = cluster.submit("probe.add", good, 1);
    bad = cluster.submit("probe.echo", bad);
  }
  CHECK(good.get() == Value(2007));
  CHECK(error_of(bad) ==
        has("TaskFailed: probe.echo did not run, since an input failed: probe.score", "unlucky"));
  CHECK(error_of(mixed) == has("unlucky"));
  const Future<Value> waiting = cluster.submit("probe.echo", held);
  CHECK(error_of(cluster.options({.timeout = Seconds(0.01)}).submit("probe.echo", held)) ==
        has("TaskTimeout", "waited for its inputs"));
  held.cancel();
  CHECK(error_of(waiting) == has("Cancelled", "probe.gate was cancelled"));
}

TEST_CASE("an intermediate never passes through the driver, and is freed once it has been used") {
  const Cluster cluster = probe_cluster(2);
  const std::uint64_t catalogs = sum_of(cluster, &WorkerInfo::bytes_received);
  std::vector<Future<Value>> level;
  while (level.size() < 16) {
    level.push_back(cluster.submit("probe.filled", 4 * mib, 1));
  }
  for (; level.size() > 1; level.erase(level.begin(), level.begin() + 2)) {
    level.push_back(cluster.submit("probe.filled", 4 * mib, 0, std::vector{level[0], level[1]}));
  }
  CHECK(cluster.submit("probe.total", level[0]).get() == Value(16 * 4 * mib));
  CHECK(sum_of(cluster, &WorkerInfo::bytes_received) - catalogs < 16 * kibibyte);
  CHECK(sum_of(cluster, &WorkerInfo::bytes_sent) < 64 * kibibyte);
  CHECK(eventually_holds(cluster, 1));
  CHECK(level[0].get() == Value(all(16, 4 * mib)));
}

TEST_CASE("a call can have hundreds of large inputs") {
  const Cluster cluster = probe_cluster();
  std::vector<Future<Value>> parts;
  while (parts.size() < 300) {
    parts.push_back(cluster.submit("probe.filled", mib / 8, parts.size()));
  }
  CHECK(cluster.submit("probe.filled", 1, 0, parts).get() == Value(all(299 * 300 / 2, 1)));
}

TEST_CASE("a worker with few descriptors holds thousands of objects, in memory and on disk") {
  const Lab lab;
  const Worker worker(lab.path, {"--store-mib", "24"}, {"prlimit", "--nofile=256"});
  const Cluster cluster = lab.connect();
  std::vector<Value> objects;
  std::vector<Future<Value>> results;
  Index sum = 0;
  for (Index at = 0; at < 3000; ++at) {
    objects.emplace_back(cluster.put(all(at, 1000 + at % 3)));
    if (at < 300) {
      results.push_back(cluster.submit("probe.filled", mib / 8, at));
    }
    sum += at;
  }
  CHECK(cluster.submit("probe.filled", 1, 0, objects).get() == Value(all(sum, 1)));
  CHECK(cluster.submit("probe.filled", 1, 0, results).get() == Value(all(299 * 300 / 2, 1)));
  CHECK(eventually([&] { return sum_of(cluster, &WorkerInfo::objects) >= 3000; }));
  CHECK(sum_of(cluster, &WorkerInfo::spilled_bytes) > 0);
  CHECK(cluster.submit("probe.total", objects[7]).get() == Value(7 * 1001));
  CHECK(results[299].get() == Value(all(299, mib / 8)));
}

TEST_CASE("workers that can't reach each other get their inputs through the driver") {
  const Lab lab;
  const Worker maker(lab.path, {"--resource", "maker=1"});
  const Worker user(lab.path, {"--resource", "user=1"}, {"env", "CALLSIGN_TRANSPORT=tcp"});
  const Cluster cluster = lab.connect();
  const auto made =
      finished(cluster.options({.resources = {{"maker", 1}}}).submit("probe.filled", mib, 3));
  // It doesn't answer until the other has given up on it.
  ::kill(maker.record().pid, SIGSTOP);
  const auto used = cluster.options({.resources = {{"user", 1}}}).submit("probe.total", made);
  CHECK(
      eventually([&] { return user.log() == has("cannot fetch from " + maker.record().address); }));
  ::kill(maker.record().pid, SIGCONT);
  CHECK(used.get() == Value(3 * mib));
  CHECK(sum_of(cluster, &WorkerInfo::bytes_sent) / mebibyte == 1);
}

TEST_CASE("four times the store's size flows through it intact") {
  const Folder spill;
  const Cluster cluster = Cluster::local({.modules = {built("lib/probe.so")},
                                          .store_bytes = 16 * mebibyte,
                                          .spill_directory = spill / ""});
  std::vector<Future<Value>> parts;
  while (parts.size() < 16) {
    parts.push_back(finished(cluster.submit("probe.filled", 3 * mib, parts.size())));
  }
  const Ref oversized = cluster.put(all(1, 20 * mib));
  CHECK(cluster.submit("probe.total", oversized).get() == Value(20 * mib));
  REQUIRE(eventually_holds(cluster, 17));
  CHECK(sum_of(cluster, &WorkerInfo::stored_bytes) <= 16 * mebibyte);
  CHECK(sum_of(cluster, &WorkerInfo::spilled_bytes) >= 52 * mebibyte);
  CHECK(std::filesystem::is_empty(spill / ""));
  for (Index at = 0; at < 16; ++at) {
    const Future<Value>& part = parts[static_cast<std::size_t>(at)];
    CHECK(cluster.submit("probe.total", part).get() == Value(at * 3 * mib));
    CHECK(part.get() == Value(all(at, 3 * mib)));
  }
}

TEST_CASE("a full disk fails the task and not the worker, and a small /dev/shm is no matter") {
  if (skipped_if(
          run_program({"unshare", "--user", "--map-root-user", "--mount", "true"}).status != 0,
          "mount namespaces can't be made here")) {
    return;
  }
  const Lab lab;
  const Folder disk;
  const Worker worker(
      lab.path, {"--store-mib", "96", "--spill-dir", disk / ""},
      {"unshare", "--user", "--map-root-user", "--mount", "sh", "-c",
       R"(mount -t tmpfs -o size=1m none "$0" && mount -t tmpfs -o size=64m none /dev/shm && exec "$@")",
       disk / ""});
  const Cluster cluster = lab.connect();
  std::optional<Future<Value>> first = finished(cluster.submit("probe.filled", 80 * mib, 1));
  CHECK(error_of(cluster.submit("probe.filled", 20 * mib, 1)) ==
        has("LimitExceeded", "cannot store a result", "No space left on device"));
  CHECK(error_of(cluster.submit("probe.total", cluster.put(all(1, 20 * mib)))) ==
        has("LimitExceeded", "cannot store an input", "No space left on device"));
  CHECK(cluster.submit("probe.total", *first).get() == Value(80 * mib));
  first.reset();
  CHECK(cluster.submit("probe.total", all(1, 80 * mib)).get() == Value(80 * mib));
}

TEST_CASE("a lost result is computed again from its inputs, even those that were freed") {
  const Lab lab;
  std::optional<Worker> first(std::in_place, lab.path);
  const Cluster cluster = lab.connect();
  const Gate runs;
  Future<Value> last =
      cluster.submit("probe.filled", mib, 1, List{cluster.put(all(100, mib))}, runs.path());
  for (int link = 0; link < 3; ++link) {
    last = cluster.submit("probe.filled", mib, cluster.submit("probe.add", 0), List{last},
                          runs.path());
  }
  finished(last);
  const Future<Value> once =
      finished(cluster.options({.retries = 0}).submit("probe.filled", mib, 1));
  REQUIRE(eventually_holds(cluster, 2));
  const std::string lost = first->record().id;
  first.reset();
  const Worker second(lab.path);

  CHECK(last.get() == Value(all(131, mib)));
  CHECK(runs.arrivals() == 8);
  const Parts explanation =
      has("ObjectLost", "the result of probe.filled (1 MiB) was lost with worker " + lost,
          "no retries left");
  CHECK(error_of(once) == explanation);
  CHECK(error_of(cluster.submit("probe.total", once)) == explanation);
}

TEST_CASE("a lost result never takes a second value") {
  const Lab lab;
  std::optional<Worker> worker(std::in_place, lab.path);
  const Cluster cluster = lab.connect();
  const auto make = [&] { return finished(cluster.submit("probe.never_the_same", mib)); };
  const Future<Value> fetched = make();
  const Future<Value> used = make();
  const Future<Value> unseen = make();
  const Index first_number = fetched.get().as<Tensor>().view<Index, 1>()[0];
  CHECK(cluster.submit("probe.total", used).get() == Value(first_number * mib));
  worker.emplace(lab.path);

  CHECK(cluster.submit("probe.total", fetched).get() == Value(first_number * mib));
  CHECK(error_of(used) == has("ObjectLost", "another value than the one that was already used"));
  CHECK(cluster.submit("probe.total", unseen).get() != Value(first_number * mib));
  CHECK(eventually_holds(cluster, 2));
}

TEST_CASE("a worker that drains hands over the results that only it has") {
  const Lab lab;
  Worker first(lab.path);
  const Cluster cluster = lab.connect().options({.retries = 0});
  const Future<Value> result = finished(cluster.submit("probe.filled", mib, 5));
  first.process().signal(SIGTERM);
  CHECK(exits_cleanly(first));
  const Worker second(lab.path);
  CHECK(cluster.submit("probe.total", result).get() == Value(5 * mib));
  CHECK(result.get() == Value(all(5, mib)));
}

TEST_CASE("a host's executors map one copy of what was put") {
  const Cluster cluster = probe_cluster(1, 2);
  const Ref data = cluster.put(all(1, mib));
  const Value first = cluster.submit("probe.file_of", data).get();
  CHECK(first.items()->at(1).as<std::string>() == has("memfd:callsign"));
  CHECK(cluster.options({.cpus = 2}).submit("probe.file_of", data).get() == first);
}

TEST_CASE("segments for arguments are reused, unless a task has kept one") {
  const Cluster cluster = probe_cluster();
  REQUIRE(cluster.workers().at(0).is_local == !os::environment("CALLSIGN_TRANSPORT"));
  const Value first = cluster.submit("probe.file_of", all(1, mib)).get();
  CHECK(first.items()->at(1).as<std::string>() == has("memfd:callsign"));
  CHECK(cluster.submit("probe.file_of", all(2, mib)).get() == first);
  for (Index value = 0; value < 5; ++value) {
    CHECK(cluster.submit("probe.swap_kept", all(value, mib)).get() == Value(value - 1));
  }
}

TEST_CASE("a write through a view that was taken before a submit or a put reaches no task") {
  const Cluster cluster = probe_cluster();
  const Gate gate;
  cluster.options({.retries = 0}).submit("probe.gate", gate.path());
  gate.await_arrival();
  std::vector<Future<Value>> totals;
  for (const Index count : {mib / 32, mib}) {
    Tensor tensor = all(0, count);
    const View<Index, 1> elements = tensor.mutable_view<Index, 1>();
    elements[0] = 1;
    totals.push_back(cluster.submit("probe.total", tensor));
    totals.push_back(cluster.submit("probe.total", cluster.put(tensor)));
    elements[0] = 2;
  }
  gate.open();
  for (const Future<Value>& total : totals) {
    CHECK(total.get() == Value(1));
  }
}

TEST_CASE(
    "an allocated tensor is passed where it lies, and a later change reaches no earlier task") {
  const Cluster cluster = probe_cluster();
  Tensor tensor = cluster.allocate(DType::i64, {mib});
  const View<Index, 1> elements = tensor.mutable_view<Index, 1>();
  elements[7] = 3;
  const Gate gate;
  cluster.submit("probe.gate", gate.path());
  const Future<Value> before = cluster.submit("probe.total", tensor);
  const Future<Value> place = cluster.submit("probe.file_of", tensor);
  elements[8] = 4;
  gate.open();
  CHECK(before.get() == Value(3));
  CHECK((place.get().items()->at(1) == Value("/memfd:callsign-tensor")) ==
        cluster.workers().at(0).is_local);
  CHECK(sum_of(cluster, &WorkerInfo::bytes_sent) / mebibyte == 1);
  CHECK(cluster.submit("probe.total", tensor).get() == Value(7));
}

TEST_SUITE_END();
}  // namespace callsign::test
