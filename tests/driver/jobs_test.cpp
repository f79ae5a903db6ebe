// tests/python has the jobs that lose their hosts, and sweeps as jobs.
#include "directory/job_store.hpp"
#include "os/file.hpp"
#include "support/checks.hpp"
#include "support/modules.hpp"

#include <future>

namespace callsign::test {
namespace {

Dict job_named(const std::string& name, const std::string& id) {
  return {{"id", id}, {"name", name}, {"function", "f"}, {"signature", ""}};
}

}  // namespace

TEST_SUITE_BEGIN("jobs");

TEST_CASE("a job outlives its submitter's cluster, and its result outlasts the workers") {
  const Lab lab;
  const Worker worker(lab.path);
  const Gate gate;
  lab.connect().detach("held", "probe.gate", gate.path());
  gate.await_arrival();
  const Job held = lab.connect().job("held");
  CHECK(held.status().state == JobState::running);
  CHECK_FALSE(held.wait(Seconds(0)));
  CHECK(error_of([&] { lab.connect().detach("held", "probe.add", 1, 2); }) == has("has not ended"));
  CHECK(error_of([&] { held.remove(); }) == has("has not ended"));
  gate.open();
  CHECK(held.wait());
  CHECK(lab.connect().detach("sum", "probe.add", 1, 2).result() == Value(3));
  Cluster::down(lab.path);

  const Cluster stopped = lab.connect();
  REQUIRE(stopped.jobs().size() == 2);
  CHECK(stopped.jobs()[1].result() == Value(3));
  CHECK_THROWS_AS(stopped.submit("probe.add", 1, 2), Unreachable);
  held.remove();
  CHECK(error_of([&] { held.done(); }) == has("has been removed"));
  CHECK(error_of([&] { stopped.job("sun"); }) == has("did you mean sum"));
}

TEST_CASE("a job is checked before it is sent, and refused by a private cluster") {
  CHECK(error_of([] { probe_cluster().detach("sum", "probe.add", 1, 2); }) == has("callsign up"));
  const Lab lab;
  const Worker worker(lab.path);
  const Cluster cluster = lab.connect();
  CHECK_THROWS_AS(cluster.detach("sum", "probe.add", 1, "two"), SignatureMismatch);
  CHECK(cluster.jobs().empty());
}

TEST_CASE("a job's name is a plain word, whoever gives it") {
  const Folder folder;
  const JobStore store(folder / "cluster");
  for (const std::string& name : Words{"", ".", "..", "../up", "/etc", "a/b", ".live", "-f", "a b",
                                       "a\n", "é", std::string("a\0b", 3), std::string(65, 'a')}) {
    CHECK_THROWS_AS(store.add(job_named(name, "1"), Value()), BadOption);
    CHECK_THROWS_AS(store.answer({{"ask", "remove"}, {"name", name}, {"id", "1"}}), BadOption);
  }
  CHECK(os::entries_of(folder / "").empty());
  store.add(job_named("night_2.b-1", "1"), Value());
  CHECK(store.live().size() == 1);
}

TEST_CASE("of several that race to submit a name, or to end a job, one wins") {
  const Folder folder;
  const JobStore store(folder / "cluster");
  const auto winners = [](const std::function<bool(int)>& attempt) {
    std::vector<std::future<bool>> racers;
    racers.reserve(4);
    for (int number = 0; number < 4; ++number) {
      racers.push_back(std::async(std::launch::async, attempt, number));
    }
    return std::ranges::count_if(racers, [](std::future<bool>& racer) { return racer.get(); });
  };
  for (int round = 0; round < 10; ++round) {
    CHECK(winners([&](int number) {
            const Dict job = job_named("night", std::to_string(4 * round + number));
            return error_of([&] { store.add(job, Value()); }).find("has not ended") ==
                   std::string::npos;
          }) == 1);
    const JobFolder job = store.live().at(0);
    std::atomic<int> first = -1;
    CHECK(winners([&](int number) { return job.succeed(number) && (first = number) >= 0; }) == 1);
    CHECK(job.outcome() == Value(first.load()));
  }
  CHECK(store.live().empty());
}

TEST_SUITE_END();

}  // namespace callsign::test
