// Actors and streams.
#include "support/checks.hpp"

#include <csignal>

namespace callsign::test {
namespace {

pid_t pid_of(const Actor& actor) { return actor.submit("pid").get().as<pid_t>(); }

std::vector<Index> firsts(const Stream& stream) {
  std::vector<Index> numbers;
  for (const Value& item : stream) {
    numbers.push_back(item.as<Tensor>().view<Index, 1>()[0]);
  }
  return numbers;
}

}  // namespace

TEST_SUITE_BEGIN("actors");

TEST_CASE("an actor keeps its state, and takes its calls in order even if one waits for an input") {
  const Cluster cluster = probe_cluster(1, 2);
  const Actor counter = cluster.actor("probe.Counter", keyword("start", 100));
  const Gate gate;
  const Future<Value> held = cluster.submit("probe.gate", gate.path());
  const Future<Value> large = cluster.submit(
      "probe.filled", 100'000,
      cluster.submit("probe.mix", cluster.submit("probe.add", held, -gate.await_arrival())));
  std::vector<Future<Value>> sums{counter.submit("add_all", large)};
  while (sums.size() < 3000) {
    sums.push_back(counter.submit("add", 1));
  }
  gate.open();
  for (std::size_t at = 0; at < sums.size(); ++at) {
    REQUIRE(sums[at].get() == Value(700'100 + at));
  }
  CHECK(cluster.submit("probe.total", counter.submit("spread", 10'000)).get() ==
        Value(703'099 * Index{10'000}));
}

TEST_CASE("an actor holds its CPU until it is released, and finishes its calls first") {
  const Lab lab;
  const Worker worker(lab.path);
  const Cluster cluster = lab.connect();
  std::optional<Actor> counter = cluster.actor("probe.Counter");
  const pid_t pid = pid_of(*counter);
  const Future<Value> task = cluster.submit("probe.resources");
  CHECK(lab.notices.eventually_say(has("probe.resources waits for an actor to be released")));
  const Gate gate;
  counter->submit("wait", gate.path());
  const Future<Value> last = counter->submit("add", 5);
  counter.reset();
  gate.open();
  CHECK(last.get() == Value(5));
  CHECK(task.get().items()->at(0) != Value(pid));
  CHECK(!is_running(pid));
}

TEST_CASE("an actor is destroyed when it is released, or when its cluster closes") {
  const Cluster cluster = probe_cluster();
  const Gate released;
  const Gate closed;
  const Actor first = cluster.actor("probe.Testament", released.path());
  CHECK(eventually([&] { return sum_of(cluster, &WorkerInfo::finished) == 1; }));
  first.release();
  released.await_arrival();
  const Actor second = cluster.actor("probe.Testament", closed.path());
  CHECK(eventually([&] { return sum_of(cluster, &WorkerInfo::finished) == 2; }));
  cluster.close();
  CHECK(closed.arrivals() == 1);
}

TEST_CASE("a task that can't fit beside an actor doesn't hold up those that can") {
  const Lab lab;
  const Worker worker(lab.path, {"--cpus", "2"});
  const Cluster cluster = lab.connect();
  const Cluster other = lab.connect();
  const Actor counter = cluster.actor("probe.Counter");
  pid_of(counter);
  const std::array wide{cluster.options({.cpus = 2}).submit("probe.add", 1),
                        other.options({.cpus = 2}).submit("probe.add", 1)};
  CHECK(cluster.submit("probe.add", 2).get() == Value(12));
  CHECK(other.submit("probe.add", 2).get() == Value(12));
  counter.release();
  CHECK(wide[0].get() == wide[1].get());
  CHECK(error_of([&] { counter.submit("add", 1); }) == has("Cancelled", "its actor is released"));
}

TEST_CASE("an actor doesn't take the place of an older task whose input is still on its way") {
  const Cluster cluster = probe_cluster(1, 2);
  const Ref data = cluster.put(Tensor::of(std::vector<Index>(1'000'000, 1)));
  const Future<Value> wide = cluster.options({.cpus = 2}).submit("probe.total", data);
  const Future<Value> sum = cluster.actor("probe.Counter").submit("add", wide);
  REQUIRE(sum.wait_for(patience));
  CHECK(sum.get() == Value(1'000'000));
}

TEST_CASE("a share of a GPU goes to another worker if actors leave too little of each device") {
  const Lab lab;
  const Worker crowded(lab.path, {"--cpus", "8", "--gpus", "2"});
  const Cluster cluster = lab.connect().options({.gpus = 0.6});
  const std::array actors{cluster.actor("probe.Counter"), cluster.actor("probe.Counter")};
  const Future<Value> task = cluster.submit("probe.add", 1);
  CHECK(lab.notices.eventually_say(has("probe.add waits for an actor")));
  const Worker roomy(lab.path, {"--gpus", "1"});
  CHECK(task.record().worker == roomy.record().id);
}

TEST_CASE("wrong uses of actors and streams are refused at once") {
  const Cluster cluster = probe_cluster();
  CHECK(error_of([&] { cluster.submit("probe.Counter"); }) == has("build one with actor()"));
  CHECK(error_of([&] { cluster.submit("probe.Counter.add", 1); }) == has("through its actor"));
  CHECK(error_of([&] { cluster.actor("probe.add", 1); }) == has("not an actor"));
  CHECK(error_of([&] { cluster.actor("probe.Counter", "one"); }) == has("argument start"));
  CHECK(error_of([&] { cluster.submit("probe.count_up", 1); }) == has("call it with stream()"));
  CHECK(error_of([&] { cluster.stream("probe.add", 1); }) == has("not a stream"));
  CHECK(error_of([&] { cluster.actor("probe.Counter").submit("ad", 1); }) ==
        has("UnknownFunction", "did you mean probe.Counter.add"));
  CHECK(error_of(cluster.actor("probe.Counter", -1).submit("add", 1)) ==
        has("TaskFailed", "its actor is gone", "a negative start"));
}

TEST_CASE("when an actor dies, its calls say why") {
  const Cluster cluster = probe_cluster();
  const Actor counter = cluster.actor("probe.Counter");
  CHECK(error_of(counter.submit("step", 5)) == has("TaskFailed", "skipped"));
  const Gate gate;
  const std::array calls{counter.submit("wait", gate.path()), counter.submit("add", 1)};
  ::kill(gate.await_arrival(), SIGKILL);
  for (const Future<Value>& call : {calls[0], calls[1]}) {
    CHECK(error_of(call) == has("TaskCrashed", "its actor is gone", "SIGKILL"));
  }
  CHECK(error_of(counter.submit("add", 1)) == has("TaskCrashed", "its actor is gone"));

  const Actor other = cluster.options({.grace = Seconds(0.1)}).actor("probe.Counter");
  const Future<Value> stuck = other.submit("wait", gate.path());
  gate.await_arrival(2);
  stuck.cancel();
  CHECK(error_of(other.submit("add", 1)) ==
        has("was killed, since probe.Counter.wait was cancelled"));
}

TEST_CASE("an actor with restarts is rebuilt from its arguments or its checkpoint, anywhere") {
  const Lab lab;
  std::optional<Worker> first(std::in_place, lab.path);
  const Actor counter = lab.connect().options({.restarts = 2}).actor("probe.Counter", 10);
  CHECK(counter.submit("add", 1).get() == Value(11));
  ::kill(pid_of(counter), SIGKILL);
  CHECK(counter.submit("add", 2).get() == Value(12));
  counter.submit("save");
  CHECK(counter.submit("add", 100).get() == Value(112));

  // A drain spends no restart.
  first->process().signal(SIGTERM);
  CHECK(exits_cleanly(*first));
  std::optional<Worker> second(std::in_place, lab.path);
  CHECK(counter.submit("add", 3).get() == Value(15));
  second.reset();
  const Worker third(lab.path);
  CHECK(counter.submit("add", 4).get() == Value(16));
  ::kill(pid_of(counter), SIGKILL);
  CHECK(error_of(counter.submit("add", 1)) == has("TaskCrashed", "after 3 attempts"));
}

TEST_CASE("a call that is cut short after its checkpoint is applied once") {
  const Actor counter = probe_cluster().options({.restarts = 1}).actor("probe.Counter");
  const Gate gate;
  const std::array steps{counter.submit("step", 0), counter.submit("step", 1, gate.path()),
                         counter.submit("step", 2)};
  ::kill(gate.await_arrival(), SIGKILL);
  gate.await_arrival(2);
  gate.open();
  CHECK(steps[1].get() == Value(38));
  CHECK(steps[2].get() == Value(69));
}

TEST_CASE("a stream that nobody reads doesn't make a large task hold up small ones") {
  const Lab lab;
  const Worker worker(lab.path, {"--cpus", "2"});
  const Cluster cluster = lab.connect();
  const Stream stream = cluster.stream("probe.count_up", 1000);
  stream.next();
  const Future<Value> wide = cluster.options({.cpus = 2}).submit("probe.add", 1);
  REQUIRE(cluster.submit("probe.add", 2).wait_for(patience));
  CHECK(lab.notices.eventually_say(has("probe.add waits for", "a stream to be read")));
  CHECK(firsts(stream).size() == 999);
  CHECK(wide.get() == Value(11));
}

TEST_CASE("an actor keeps its build through a reload, and ends with its driver") {
  const Lab lab;
  const Worker worker(lab.path);
  const Cluster cluster = lab.connect();
  const Actor counter = cluster.actor("probe.Counter", 2);
  const pid_t pid = pid_of(counter);
  cluster.reload();
  std::vector<Value> items;
  for (const Value& item : counter.stream("count_down")) {
    items.push_back(item);
  }
  CHECK(Value(items) == json("[2, 1]"));
  cluster.close();
  CHECK(eventually([&] { return !is_running(pid); }));
}

TEST_CASE("a stream gives its items as they come, and its function waits for a slow reader") {
  const Cluster cluster = probe_cluster(1, 2);
  const std::size_t large = bounds::max_untaken_bytes / 4 / sizeof(Index);
  for (const auto& [item_size, room] :
       {std::pair<std::size_t, std::size_t>{1, bounds::max_untaken_items}, {large, 4}}) {
    const Gate made;
    std::optional<Stream> stream =
        cluster.stream("probe.count_up", 1'000'000, item_size, made.path());
    const pid_t pid = made.await_arrival(room);
    // Time to make more, if it wrongly could.
    cluster.submit("probe.mix", 0, 50'000).get();
    CHECK(made.arrivals() == room);
    for (Index expected = 0; expected < 3; ++expected) {
      CHECK(stream->next()->as<Tensor>().view<Index, 1>()[0] == expected);
    }
    made.await_arrival(room + 3);
    stream.reset();
    // It ends by itself, so its executor lives on.
    CHECK(cluster.options({.cpus = 2}).submit("probe.add", 1).get() == Value(11));
    CHECK(made.arrivals() == room + 3);
    CHECK(is_running(pid));
  }
  CHECK(firsts(cluster.stream("probe.count_up", 5000)).size() == 5000);
}

TEST_CASE("a stream that is retried gives each item once, and an error comes after the items") {
  const Cluster cluster = probe_cluster();
  for (const bool checkpoints : {false, true}) {
    CHECK(firsts(cluster.stream("probe.count_up", 8, 1, "", 6, checkpoints)) ==
          std::vector<Index>{0, 1, 2, 3, 4, 5, 6, 7});
  }
  const Actor counter = cluster.options({.restarts = 1}).actor("probe.Counter", 5);
  List items;
  for (const Value& item : counter.stream("count_down", 3)) {
    items.push_back(item);
  }
  CHECK(Value(items) == json("[5, 4, 3, 2, 1]"));
  counter.release();
  const Stream fickle = cluster.stream("probe.fickle_stream");
  for (int expected = 0; expected < 3; ++expected) {
    CHECK(fickle.next() == Value(expected));
  }
  CHECK(error_of([&] { fickle.next(); }) == has("TaskCrashed", "did not yield the same ones"));
  const Stream bad = cluster.stream("probe.bad_stream");
  CHECK(bad.next() == Value(1));
  CHECK(error_of([&] { bad.next(); }) == has("TaskFailed", "expected int, got float 1.5"));
  CHECK(run({"call", "probe.count_up", "2", "--module", built("lib/probe.so")}).out ==
        "[0]\n[1]\n");
}

TEST_SUITE_END();
}  // namespace callsign::test
