// Tasks that make calls of their own, gangs and pools, for the tests of the C++ interface.
#include <callsign/nested.hpp>

#include <unistd.h>

#include <cstdlib>
#include <numeric>

namespace {

using callsign::context;
using callsign::Index;
using callsign::TaskCluster;
using callsign::TaskFuture;
using callsign::Value;

struct Tally {
  explicit Tally(Index start) : count(start) {}

  Index add(Index amount) { return count += amount; }
  Index operator()(Index amount) const { return count + amount; }

  Index count;
};

Index deep(Index levels) {
  return levels == 0 ? 0
                     : 1 + context().cluster().submit("nested.deep", levels - 1).get().as<Index>();
}

/// Returns how many tasks it took, and the processes that ran them.
std::pair<Index, std::map<Index, bool>> tree(Index levels, Index fan) {
  std::pair<Index, std::map<Index, bool>> whole{1, {{::getpid(), true}}};
  const std::vector<Index> below(levels > 0 ? static_cast<std::size_t>(fan) : 0, levels - 1);
  for (const Value& part :
       context().cluster().map("nested.tree", below, callsign::keyword("fan", fan))) {
    auto [tasks, processes] = part.as<decltype(whole)>();
    whole.first += tasks;
    whole.second.merge(processes);
  }
  return whole;
}

Value countdown(Index left, Index total) {
  return left == 0 ? Value(total)
                   : context().cluster().submit("nested.countdown", left - 1, total + left);
}

double through(const callsign::Ref& data) {
  const TaskCluster cluster = context().cluster();
  const callsign::Ref own = cluster.put(cluster.get(data));
  return cluster.submit("nested.sum", data).get().as<double>() +
         cluster.submit("nested.sum", own).get().as<double>();
}

Index with_own_actor() {
  const TaskCluster cluster = context().cluster();
  const callsign::TaskActor tally = cluster.options({.cpus = 0}).actor("nested.Tally", 10);
  cluster.submit("nested.add_to", tally, 5).wait();
  const auto count = tally.submit("add", 1).get().as<Index>();
  tally.release();
  return count;
}

Index first_of_two() {
  const TaskCluster cluster = context().cluster();
  const std::vector<TaskFuture> futures{cluster.submit("nested.spin"),
                                        cluster.submit("nested.deep", 0)};
  const std::size_t first = wait_any(futures).value_or(0);
  return futures[0].cancel() && futures[0].done() ? static_cast<Index>(first) : -1;
}

std::string error_of_child(const std::string& name, int cpus) {
  try {
    context().cluster().options({.cpus = cpus}).submit(name, 0).get();
  } catch (const callsign::Error& error) {
    return std::string(error.name()) + ": " + error.what();
  }
  return "no error";
}

}  // namespace

CALLSIGN_MODULE(registry) {
  registry.add("nested.deep(levels: int) -> int", deep);
  registry.add("nested.tree(levels: int, fan: int) -> any", tree);
  registry.add("nested.countdown(left: int, total: int) -> int", countdown);
  registry.add("nested.sum(x: f64[n]) -> float", [](callsign::View<const double, 1> x) {
    return std::accumulate(x.data(), x.data() + x.size(), 0.0);
  });
  registry.add("nested.through(data: ref) -> float", through);
  registry.add_actor<Tally, Index>("nested.Tally(start: int)")
      .method("add(amount: int) -> int", &Tally::add)
      .method("__call__(amount: int) -> int", &Tally::operator());
  registry.add(
      "nested.add_to(tally: actor, amount: int) -> int",
      [](const callsign::TaskActor& tally, Index amount) { return tally.submit("add", amount); });
  registry.add("nested.with_own_actor() -> int", with_own_actor);
  registry.add("nested.count(n: int) -> stream[int]", [](Index n) {
    for (Index at = 0; at < n; ++at) {
      context().yield(at);
    }
  });
  registry.add("nested.read(n: int) -> int", [](Index n) {
    const callsign::TaskStream stream = context().cluster().stream("nested.count", n);
    Index total = 0;
    while (const std::optional<Value> item = stream.next()) {
      total += item->as<Index>();
    }
    return total;
  });
  registry.add("nested.spin() -> none", [] {
    while (!context().cancelled()) {
      ::usleep(1000);
    }
  });
  registry.add("nested.first_of_two() -> int", first_of_two);
  registry.add("nested.error_of(name: str, cpus: i32) -> str", error_of_child);
  registry.add("nested.rank() -> any", [] {
    const char* size = std::getenv("WORLD_SIZE");
    return std::tuple(context().rank(), context().ranks(),
                      std::string(size != nullptr ? size : ""));
  });
}
