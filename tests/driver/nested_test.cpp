// Nested tasks, gangs and pools, from C++ modules and a C++ driver.
#include "support/checks.hpp"

#include <numeric>

namespace callsign::test {
namespace {

Cluster nested_cluster(int cpus = 1) {
  return Cluster::local({.modules = {built("lib/nested.so")}, .cpus = cpus});
}

}  // namespace

TEST_SUITE_BEGIN("nested");

TEST_CASE("recursion 100 deep finishes on one CPU, and one that runs away is stopped") {
  const Cluster cluster = nested_cluster();
  CHECK(cluster.submit("nested.deep", 100).get() == Value(100));
  if (!sanitized) {
    CHECK(error_of(cluster.submit("nested.deep", 300)) == has("256 tasks above it"));
  }
  CHECK(cluster.submit("nested.countdown", 1000, 0).get() == Value(500'500));
}

TEST_CASE("a tree of over 10,000 tasks on one CPU takes processes by its depth, not its width") {
  const auto [tasks, processes] = nested_cluster()
                                      .submit("nested.tree", 4, 10)
                                      .get()
                                      .as<std::pair<Index, std::map<Index, bool>>>();
  CHECK(tasks == 11'111);
  CHECK(processes.size() <= 2 * 4 + 1);
}

TEST_CASE("a task passes on references and actors, and makes its own") {
  const Cluster cluster = nested_cluster();
  const Ref data = cluster.put(Tensor::of(std::vector<double>(100'000, 0.5)));
  CHECK(cluster.submit("nested.through", data).get() == Value(100'000.0));
  CHECK(cluster.get(data).as<Tensor>().shape() == Shape{100'000});
  const Actor tally = cluster.options({.cpus = 0}).actor("nested.Tally", 0);
  const std::vector<Value> counts = cluster.map("nested.add_to", tally, std::vector<Index>(50, 2));
  CHECK(tally.submit("add", 0).get() == Value(100));
  CHECK(cluster.function<Index(Actor, Index)>("nested.add_to")(tally, 1) == 101);
  CHECK(cluster.submit("nested.with_own_actor").get() == Value(16));
  CHECK(cluster.submit("nested.read", 200).get() == Value(19'900));
}

TEST_CASE("a task waits for the first of its children, cancels one, and catches their errors") {
  const Cluster cluster = nested_cluster(2);
  CHECK(cluster.submit("nested.first_of_two").get() == Value(1));
  const auto error = [&](const char* name, int cpus) {
    return cluster.submit("nested.error_of", name, cpus).get().as<std::string>();
  };
  CHECK(error("nested.deep", 3) == has("LimitExceeded", "can never start", "3 CPUs"));
  CHECK(error("nested.dep", 1) == has("UnknownFunction", "nested.deep"));
  CHECK(error("nested.sum", 1) == has("SignatureMismatch", "expected f64[n]"));
  CHECK(error("nested.deep", 0) == has("BadOption", "at least 1"));
}

TEST_CASE("a gang gives rank 0's result, and a pool maps in order") {
  const Cluster cluster = nested_cluster(3);
  CHECK(cluster.options({.ranks = 3}).submit("nested.rank").get() == Value(Tuple{{0, 3, "3"}}));
  CHECK(cluster.submit("nested.rank").get() == Value(Tuple{{0, 1, ""}}));
  CHECK(cluster.options({.ranks = 2}).submit("nested.deep", 3).get() == Value(3));
  std::vector<Index> rows(2000);
  std::iota(rows.begin(), rows.end(), 0);
  const Actor pool = cluster.options({.cpus = 0.5, .replicas = 4}).actor("nested.Tally", 0);
  CHECK(Value(pool.map("__call__", rows)) == to_value(rows));
}

TEST_SUITE_END();

}  // namespace callsign::test
