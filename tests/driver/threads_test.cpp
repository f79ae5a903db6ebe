// Many threads at once on the driver's loop and its futures. These give ThreadSanitizer its work.
#include "support/checks.hpp"

#include <atomic>
#include <future>

namespace callsign::test {
namespace {

constexpr Index thread_count = 4;

/// Calls `work` with each thread's number, all at once, and adds up what it returns.
Index sum_over_threads(const std::function<Index(Index)>& work) {
  std::vector<std::future<Index>> threads;
  for (Index thread = 0; thread < thread_count; ++thread) {
    threads.push_back(std::async(std::launch::async, work, thread));
  }
  Index sum = 0;
  for (std::future<Index>& thread : threads) {
    sum += thread.get();
  }
  return sum;
}

}  // namespace

TEST_SUITE_BEGIN("threads");

TEST_CASE("threads that make lone calls take the loop from each other, with a timeline") {
  const Folder folder;
  const Cluster cluster = Cluster::local({.modules = {built("lib/probe.so")},
                                          .workers = 2,
                                          .cpus = 1,
                                          .driver = {.timeline = folder / "timeline.json"}});
  CHECK(sum_over_threads([&](Index thread) {
          Index right = 0;
          for (Index x = 0; x < 200; ++x) {
            const Future<Value> sum = cluster.submit("probe.add", x, thread);
            sum.wait_for(Seconds(1e-6 * static_cast<double>(x)));
            right += sum.get() == Value(x + thread) && cluster.workers().size() == 2 ? 1 : 0;
          }
          return right;
        }) == thread_count * 200);
}

TEST_CASE("threads that share a future all get its one outcome, while one of them cancels it") {
  const Cluster cluster = probe_cluster(2);
  for (Index round = 0; round < 60; ++round) {
    // Every other result is large enough to stay on its worker.
    const Index size = round % 2 == 0 ? 3 : 30'000;
    const Future<Value> future = cluster.submit("probe.filled", size, round);
    std::atomic<bool> cancelled = false;
    const Index successes = sum_over_threads([&](Index thread) -> Index {
      if (thread == thread_count - 1 && round % 3 == 0) {
        cancelled = future.cancel();
      }
      const auto last = future.then(
          [size](const Value& array) { return array.as<Tensor>().view<Index, 1>()[size - 1]; });
      wait_any(std::vector{future});
      return future.reports().empty() && !last.error() && last.get() == round &&
                     future.record().attempts == 1 && future.get().as<Tensor>().size() == size
                 ? 1
                 : 0;
    });
    CHECK(successes == (cancelled ? 0 : thread_count));
  }
}

TEST_CASE("threads put, allocate and pass large arrays, and drop them as they go") {
  constexpr Index size = 50'000;
  const Cluster cluster = probe_cluster(2);
  CHECK(sum_over_threads([&](Index thread) {
          Index right = 0;
          for (Index round = 0; round < 10; ++round) {
            const Tensor copied = Tensor::of(std::vector<Index>(size, thread));
            Tensor shared = cluster.allocate(DType::i64, {size});
            std::ranges::fill(shared.mutable_view<Index, 1>(), thread);
            for (const Value& array : List{copied, shared, cluster.put(copied),
                                           cluster.submit("probe.filled", size, thread)}) {
              right += cluster.submit("probe.total", array).get() == Value(size * thread) ? 1 : 0;
            }
          }
          return right;
        }) == thread_count * 10 * 4);
  CHECK(eventually([&] { return sum_of(cluster, &WorkerInfo::objects) == 0; }));
}

TEST_CASE("threads share an actor and a stream, and each item goes to one of them") {
  const Cluster cluster = probe_cluster();
  const Actor counter = cluster.actor("probe.Counter");
  sum_over_threads([&](Index /*thread*/) {
    for (int call = 0; call < 99; ++call) {
      counter.submit("add", 1);
    }
    return counter.submit("add", 1).get().as<Index>();
  });
  const Stream items = counter.stream("count_down");
  constexpr Index count = thread_count * 100;
  CHECK(sum_over_threads([&](Index /*thread*/) {
          Index sum = 0;
          for (const Value& item : items) {
            sum += item.as<Index>();
          }
          return sum;
        }) == count * (count + 1) / 2);
}

TEST_CASE("a reload and a close overtake threads that are calling, and every future settles") {
  for (Index round = 0; round < 5; ++round) {
    const Cluster cluster = probe_cluster();
    std::atomic<Index> calls = 0;
    CHECK(sum_over_threads([&](Index thread) -> Index {
            if (thread == 0) {
              cluster.reload();
              eventually([&] { return calls > round * 50; });
              cluster.close({.cancel = true});
              return 1;
            }
            const std::string error = error_of([&] {
              while (cluster.submit("probe.add", thread).then(std::identity()).get() ==
                     Value(thread + 10)) {
                ++calls;
              }
            });
            cluster.close();
            return error == has("Cancelled", "closed") ? 1 : 0;
          }) == thread_count);
  }
}

TEST_SUITE_END();
}  // namespace callsign::test
