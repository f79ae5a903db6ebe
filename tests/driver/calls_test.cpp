#include "support/checks.hpp"

#include <array>
#include <atomic>
#include <future>
#include <numeric>
#include <set>
#include <thread>

namespace callsign::test {
TEST_SUITE_BEGIN("driver");

TEST_CASE("every kind of value and every dtype comes back as it went") {
  const Cluster cluster = probe_cluster();
  List values{Value(),
              true,
              INT64_MIN,
              -0.25,
              "é",
              std::string("a\0b", 3),
              Bytes(3, std::byte{255}),
              List(),
              Tuple(),
              Dict(),
              Dict{{1, Tuple{{1, "x"}}}, {"1", List{List()}}},
              std::string(3 * mebibyte, 's')};
  for (int dtype = 0; dtype < detail::dtype_count; ++dtype) {
    for (const Shape& shape : {Shape{}, Shape{0, 2}, Shape{3, 2}, Shape{130, 130}, Shape{70'001}}) {
      Tensor tensor = Tensor::zeros(static_cast<DType>(dtype), shape);
      std::fill_n(static_cast<char*>(tensor.mutable_data()), tensor.byte_size() / 2, 1);
      CHECK(cluster.submit("probe.misalignment", tensor).get() == Value(0));
      values.emplace_back(tensor);
    }
  }
  values.insert(values.end(), {UINT64_MAX, BigInt("-340282366920938463463374607431768211456")});
  CHECK(cluster.function<std::uint64_t(std::uint64_t)>("probe.complement")(UINT64_MAX - 1) == 1);
  CHECK(cluster.function<std::uint64_t(std::uint64_t)>("probe.complement")(0) == UINT64_MAX);
  CHECK((cluster.map("probe.echo", values) == values));
  CHECK((cluster.submit("probe.echo", values).get() == Value(values)));
}

TEST_CASE("calls take positions, keywords and defaults") {
  const Cluster cluster = probe_cluster();
  CHECK(cluster.submit("probe.add", 1).get() == Value(11));
  CHECK(cluster.submit("probe.add", keyword("b", 2), keyword("a", 3)).get() == Value(5));
  CHECK(cluster.submit("probe.join@2", "a", keyword("b", "c")).get() == Value("ac"));
  CHECK(error_of([&] { cluster.submit("probe.add", keyword("a", 1), 2); }) ==
        has("by position follows"));
  CHECK(error_of([&] { cluster.submit("probe.add", keyword("a", 1), keyword("a", 1)); }) ==
        has("given twice"));
}

TEST_CASE("a typed handle is checked when it is made, and converts both ways") {
  const Cluster cluster = probe_cluster();
  using Table = std::map<std::string, std::vector<double>>;
  using Scaled = std::tuple<Table, std::optional<std::string>>;
  const Table table{{"a", {1, 2}}};
  CHECK((cluster.function<Scaled(Table, double)>("probe.scale_table")(table, 2) ==
         Scaled{{{"a", {2, 4}}}, std::nullopt}));
  CHECK((cluster.function<Scaled(Table)>("probe.scale_table")(table) == Scaled{table, "unscaled"}));
  CHECK(error_of([&] { cluster.function<double(std::string)>("probe.add"); }) ==
        has("SignatureMismatch", "parameter a"));
  CHECK(error_of([&] { cluster.function<std::string(int)>("probe.add"); }) ==
        has("SignatureMismatch", "result"));
}

TEST_CASE("bad input gets its named error, and the cluster keeps serving") {
  const Cluster cluster = probe_cluster();
  const Tensor two = Tensor::of<float>({1, 2});
  const auto dot = [&](const Tensor& other) {
    return error_of([&] { cluster.submit("probe.dot", two, other); });
  };
  CHECK(error_of([&] { cluster.submit("probe.ad", 1); }) ==
        has("UnknownFunction", "did you mean probe.add"));
  CHECK(dot(Tensor::of<double>({1, 2})) == has("SignatureMismatch", "got f64[2]"));
  CHECK(dot(Tensor::of<float>({1, 2}, {1, 2})) == has("SignatureMismatch", "got f32[1,2]"));
  CHECK(dot(Tensor::of<float>({1})) == has("SignatureMismatch", "n = 2, got f32[1]"));
  CHECK(error_of([&] { cluster.submit("probe.dot", two); }) ==
        has("SignatureMismatch", "b is missing"));
  CHECK(error_of(cluster.submit("probe.die", "throw")) ==
        has("TaskFailed", "probe.die on ", "std::out_of_range: as asked"));
  CHECK(error_of(cluster.submit("probe.die", "throw int")) ==
        has("TaskFailed", "not a std::exception"));
  CHECK(error_of(cluster.submit("probe.too_long", two)) ==
        has("SignatureMismatch", "result: expected f32[n] with n = 2, got f32[3]"));
  CHECK(error_of([&] { cluster.submit("probe.add", UINT64_MAX); }) ==
        has("SignatureMismatch", "past 64 bits"));
  CHECK(error_of([&] { cluster.options({.cpus = -1}); }) == has("BadOption"));
  CHECK(error_of([&] { cluster.options({.cpus = 0}).submit("probe.add", 1); }) ==
        has("BadOption", "not an actor"));
  CHECK(cluster.submit("probe.dot", two, two).get() == Value(5.0));
}

TEST_CASE("with no reachable worker, connecting fails with the cause") {
  const Folder folder;
  CHECK(error_of([&] { Cluster::connect(folder / "lab"); }) ==
        has("Unreachable", "there is no cluster"));
  ClusterDirectory(folder / "lab").create();
  CHECK(error_of([&] { Cluster::connect(folder / "lab"); }) ==
        has("Unreachable", "there is no worker"));
  const std::string address = Worker(folder / "lab").record().address;
  CHECK(error_of([&] { Cluster::connect(folder / "lab"); }) ==
        has("Unreachable", address, "nothing accepts connections"));
}

TEST_CASE("a future can be waited for with a limit, and the task runs on") {
  const Cluster cluster = probe_cluster();
  const Gate gate;
  const Future<Value> future = cluster.submit("probe.gate", gate.path());
  const pid_t executor = gate.await_arrival();
  CHECK_FALSE(future.wait_for(std::chrono::milliseconds(5)));
  CHECK_FALSE(future.done());
  gate.open();
  CHECK(future.get() == Value(executor));
  CHECK(future.error() == nullptr);
  CHECK(future.record().worker == cluster.workers().at(0).id);
  CHECK(future.record().attempts == 1);
  CHECK_FALSE(future.cancel());
}

TEST_CASE(
    "a thread that waits for a lone call hears of a cancel or a close, and holds nothing up") {
  for (const bool closes : {false, true}) {
    const Cluster cluster = probe_cluster(1, 2);
    CHECK(cluster.submit("probe.gate").wait_for(patience));
    const Gate gate;
    std::promise<Future<Value>> submitted;
    std::string error;
    std::thread waiter([&] {
      const Future<Value> future = cluster.submit("probe.gate", gate.path());
      submitted.set_value(future);
      error = error_of(future);
    });
    gate.await_arrival();
    if (closes) {
      cluster.close({.cancel = true});
    } else {
      CHECK(cluster.submit("probe.add", 1).get() == Value(11));
      submitted.get_future().get().cancel();
    }
    waiter.join();
    CHECK(error == has("Cancelled"));
  }
}

TEST_CASE("short tasks' results don't wait for a long one that was lined up behind them") {
  const Cluster cluster = probe_cluster();
  const auto through = cluster.function<Index(std::string)>("probe.gate");
  through.map(Words(2000));
  const Gate gate;
  std::vector<Future<Index>> futures;
  while (futures.size() < 50) {
    futures.push_back(through.submit(""));
  }
  const Future<Index> last = through.submit(gate.path());
  CHECK(eventually([&] { return futures.back().done(); }));
  CHECK_FALSE(last.done());
}

TEST_CASE("continuations chain, may make calls, and pass errors on") {
  const Cluster cluster = probe_cluster();
  const Gate gate;
  const auto add = cluster.function<Index(Index, Index)>("probe.add");
  cluster.submit("probe.gate", gate.path());
  const auto chained =
      add.submit(1, 2).then([&](Index sum) { return add(sum, 4); }).then([](Index sum) {
        return std::set{sum};
      });
  const auto skipped =
      cluster.submit("probe.die", "throw").then([](const Value& /*unused*/) { FAIL("it ran"); });
  const auto recovered =
      skipped.on_done([](const Future<void>& failed) { return error_of(failed); });
  const auto throwing =
      add.submit(0, 0).then([](Index /*unused*/) -> int { throw std::logic_error("ours"); });
  struct Derived : BadOption {
    using BadOption::BadOption;
  };
  const auto derived = add.submit(0, 0).then([](Index /*unused*/) { throw Derived("ours"); });
  gate.open();
  CHECK_THROWS_AS(derived.get(), Derived);
  CHECK(chained.get().contains(7));
  CHECK(recovered.get() == has("TaskFailed"));
  CHECK_THROWS_AS(throwing.get(), std::logic_error);
  CHECK(chained.then([](const std::set<Index>& sums) { return sums.size(); }).done());
}

TEST_CASE("a continuation may hold the last handle of its cluster") {
  const Gate gate;
  std::optional<Cluster> cluster = probe_cluster();
  const pid_t worker = cluster->workers().at(0).pid;
  const auto last =
      cluster->submit("probe.gate", gate.path()).then([held = *cluster](const Value& /*pid*/) {
        return held.submit("probe.add", 1).get();
      });
  cluster.reset();
  gate.open();
  CHECK(last.get() == Value(11));
  CHECK(eventually([&] { return !std::filesystem::exists("/proc/" + std::to_string(worker)); }));
}

TEST_CASE("wait_any and as_completed follow the order of finishing") {
  const Cluster cluster = probe_cluster(1, 3);
  const std::array<Gate, 3> gates;
  std::vector<Future<Value>> futures;
  std::vector<pid_t> executors;
  for (const Gate& gate : gates) {
    futures.push_back(cluster.submit("probe.gate", gate.path()));
    executors.push_back(gate.await_arrival());
  }
  CHECK_FALSE(wait_any(futures, Seconds(0.005)));
  CHECK_FALSE(wait_any(std::vector<Future<Value>>()));
  gates[2].open();
  CHECK(wait_any(futures).value_or(9) == 2);
  std::size_t left = gates.size();
  for (const Future<Value>& future : as_completed(futures)) {
    CHECK(future.get() == Value(executors.at(--left)));
    gates.at(left > 0 ? left - 1 : 0).open();
  }
  CHECK(left == 0);
}

TEST_CASE("map keeps the order, zips its ranges, and stops at an error") {
  const Cluster cluster = probe_cluster(2);
  std::vector<Index> numbers(20'000);
  std::iota(numbers.begin(), numbers.end(), 0);
  const std::vector<Index> sums =
      cluster.function<Index(Index, Index)>("probe.add").map(numbers, numbers);
  CHECK(std::equal(numbers.begin(), numbers.end(), sums.begin(), sums.end(),
                   [](Index x, Index sum) { return sum == 2 * x; }));
  CHECK(cluster.map("probe.add", List()).empty());
  CHECK(error_of([&] {
          cluster.map("probe.add", List{1, 2}, List{1});
        }) == has("differ in length"));
  CHECK(error_of([&] { cluster.map("probe.die", Words{"", "throw", ""}); }) == has("TaskFailed"));
}

TEST_CASE("a map of quick rows names the one that fails, and takes ranges that are not in memory") {
  const Cluster cluster = probe_cluster(2).options({.retries = 1});
  Words ways(5000);
  CHECK(cluster.map("probe.die", ways).size() == ways.size());
  ways[3456] = "throw";
  CHECK(error_of([&] { cluster.map("probe.die", ways); }) == has("TaskFailed", "in row 3456 "));
  std::set<Index> numbers;
  for (Index number = 0; number < 5000; ++number) {
    numbers.insert(number);
  }
  const std::vector<Value> sums = cluster.map("probe.add", numbers, keyword("b", 0));
  CHECK(std::equal(numbers.begin(), numbers.end(), sums.begin(), sums.end()));
}

TEST_CASE("many threads share one cluster") {
  const Cluster cluster = probe_cluster(2);
  std::atomic<int> right = 0;
  std::vector<std::thread> threads;
  for (Index thread = 0; thread < 8; ++thread) {
    threads.emplace_back([&, thread] {
      for (Index x = 0; x < 300; ++x) {
        const Future<Value> future = cluster.submit("probe.add", x, thread);
        cluster.submit("probe.echo", x).cancel();
        right +=
            future.then([](const Value& sum) { return sum; }).get() == Value(x + thread) ? 1 : 0;
      }
    });
  }
  for (std::thread& thread : threads) {
    thread.join();
  }
  CHECK(right == 8 * 300);
}

TEST_CASE("a task's CPUs size its parallel loops") {
  const Cluster cluster = probe_cluster(1, 3);
  for (const int cpus : {1, 3, 2}) {
    CHECK(cluster.options({.cpus = cpus}).submit("probe.threads_and_sum", 1000).get() ==
          Value(Tuple{{cpus, 499'500}}));
  }
  CHECK(error_of(cluster.options({.cpus = 2}).submit("probe.throw_in_parallel")) ==
        has("TaskFailed", "from a thread"));
}

TEST_CASE("closing waits for calls and continuations, but not for actors or streams") {
  std::optional<Cluster> cluster = probe_cluster(1, 2);
  const Actor idle = cluster->actor("probe.Counter");
  const Stream unread = cluster->stream("probe.count_up", 1'000'000);
  const Future<Value> wide = cluster->options({.cpus = 2}).submit("probe.add", 1);
  const Future<Future<Value>> later =
      wide.then([&](const Value& sum) { return cluster->submit("probe.filled", 100'000, sum); });
  cluster->close();
  CHECK(later.get().get() == Value(Tensor::of(std::vector<Index>(100'000, 11))));
}

TEST_CASE("the last handle of a cluster waits for its calls, unless an exception is leaving") {
  const Future<Value> finished = probe_cluster().submit("probe.mix", 1, 50'000);
  CHECK(finished.done());
  CHECK(error_of(finished) == "no error");

  const Gate gate;
  std::optional<Future<Value>> abandoned;
  CHECK(error_of([&] {
          const Cluster cluster = probe_cluster();
          abandoned = cluster.submit("probe.gate", gate.path());
          throw BadOption("ours");
        }) == has("ours"));
  CHECK((abandoned && error_of(*abandoned) == has("Cancelled", "closed")));
}

TEST_CASE("closing can cancel what is unfinished, and leaves no process") {
  const Cluster cluster = probe_cluster();
  const Gate gate;
  const Future<Value> running = cluster.submit("probe.gate", gate.path());
  const Future<Value> queued = cluster.submit("probe.add", 1);
  const pid_t executor = gate.await_arrival();
  const pid_t worker = cluster.workers().at(0).pid;
  cluster.close({.cancel = true});
  CHECK(error_of(running) == has("Cancelled", "closed"));
  CHECK(error_of(queued) == has("Cancelled"));
  CHECK(error_of([&] { cluster.submit("probe.add", 1); }) == has("Cancelled", "closed"));
  CHECK_FALSE(is_running(executor));
  CHECK_FALSE(is_running(worker));
}

TEST_SUITE_END();
}  // namespace callsign::test
