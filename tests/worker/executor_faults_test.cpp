#include "support/checks.hpp"
#include "support/modules.hpp"

#include <csignal>
#include <set>

namespace callsign::test {
TEST_SUITE_BEGIN("executor_faults");

TEST_CASE("a crash names the function, the host and the cause, with the last output") {
  const Cluster cluster = probe_cluster().options({.retries = 0});
  const std::string host = cluster.workers().at(0).host;
  const std::vector<std::pair<std::string, std::string>> causes{
      {"segv", "SIGSEGV"},
      {"abort", "SIGABRT"},
      {"exit", "exited with status 0"},
      {"kill", "SIGKILL (Killed), perhaps because the host ran out of memory"}};
  for (const auto& cause : causes) {
    CHECK(error_of(cluster.submit("probe.die", cause.first)) ==
          has("TaskCrashed", "probe.die on " + host, cause.second, "last words"));
  }
  CHECK(cluster.submit("probe.add", 1).get() == Value(11));
}

TEST_CASE("a crash costs only the task that was running") {
  const Cluster cluster = probe_cluster().options({.retries = 0});
  cluster.map("probe.die", Words(2000, ""));
  std::vector<Future<Value>> futures;
  while (futures.size() < 2000) {
    futures.push_back(cluster.submit("probe.die", futures.size() % 500 == 100 ? "segv" : ""));
  }
  std::vector<std::size_t> failed;
  for (std::size_t at = 0; at < futures.size(); ++at) {
    if (futures[at].error() != nullptr || futures[at].get() != Value(0)) {
      failed.push_back(at);
    }
  }
  CHECK(to_json(to_value(failed)) == "[100, 600, 1100, 1600]");
}

TEST_CASE("crashes are retried three times, and exceptions only on request") {
  const Cluster cluster = probe_cluster();
  CHECK(cluster.submit("probe.die", "segv", 3).record().attempts == 4);
  CHECK(error_of(cluster.submit("probe.die", "segv", 4)) == has("TaskCrashed", "after 4 attempts"));
  CHECK(error_of(cluster.submit("probe.die", "throw", 1)) == has("TaskFailed"));
  CHECK(cluster.options({.retry_exceptions = true}).submit("probe.die", "throw", 2).get() ==
        Value(2));
  CHECK(error_of(cluster.options({.retries = 9}).submit("probe.die", "abort")) ==
        has("after 10 attempts"));
}

TEST_CASE("an idle executor that is killed costs nothing") {
  const Cluster cluster = probe_cluster().options({.retries = 0});
  for (int round = 0; round < 5; ++round) {
    const auto executor = cluster.submit("probe.gate").get().as<pid_t>();
    ::kill(executor, SIGKILL);
    REQUIRE(eventually([&] { return !is_running(executor); }));
  }
  CHECK(cluster.submit("probe.add", 1).record().attempts == 1);
}

TEST_CASE("max_calls retires an executor after exactly that many") {
  const Cluster cluster =
      Cluster::local({.modules = {built("lib/probe.so")}, .cpus = 1, .max_calls = 5})
          .options({.retries = 0});
  std::map<pid_t, int> calls;
  for (const Value& executor : cluster.map("probe.gate", Words(40, ""))) {
    ++calls[executor.as<pid_t>()];
  }
  CHECK(calls.size() == 8);
  CHECK(
      std::all_of(calls.begin(), calls.end(), [](const auto& entry) { return entry.second == 5; }));
}

TEST_CASE("a module that crashes on load is reported once") {
  const Folder folder;
  const std::string loads = folder.write("loads", "");
  const Output output = run({"worker", "--module", built("lib/probe.so"), "--listen", "127.0.0.1",
                             "--cpus", "4", "--cluster", folder / "lab"},
                            {"PROBE_CRASH_IF_EXISTS=" + loads});
  CHECK(output.status == 2);
  CHECK(output.err == has("BadFile", "probe.so", "SIGABRT"));
  const std::string pids = folder.read("loads");
  CHECK(std::count(pids.begin(), pids.end(), '\n') == 1);
}

TEST_CASE("a module that starts to crash on load later stops its worker, and spends no attempt") {
  const Lab lab;
  Worker broken(lab.path, {}, {"env", "PROBE_CRASH_IF_EXISTS=" + lab.folder / "loads"});
  const Cluster cluster = lab.connect().options({.retries = 0});
  cluster.submit("probe.add", 0).get();
  lab.folder.write("loads", "");
  cluster.submit("probe.die", "segv").wait();
  const Future<Value> future = cluster.submit("probe.add", 1);
  CHECK(broken.process().wait_until(Clock::now() + patience).value_or(os::ExitStatus()).code == 2);
  CHECK(broken.log() == has("cannot load the module", "SIGABRT"));
  CHECK(lab.notices.eventually_say(has("cannot load the module")));
  const std::string pids = lab.folder.read("loads");
  CHECK(std::count(pids.begin(), pids.end(), '\n') == bounds::max_load_failures);
  const Worker sound(lab.path);
  CHECK(future.get() == Value(11));
}

TEST_CASE("a new executor runs the advertised build, whatever is on the disk by then") {
  const Folder folder;
  const auto make_source = [&](int number) { return folder.write("m.cpp", answer_module(number)); };
  const auto make_library = [&](int number) {
    return build_library("c++", make_source(number), folder / "m.so");
  };
  for (const auto& make : {std::function<std::string(int)>(make_source),
                           std::function<std::string(int)>(make_library)}) {
    const Cluster cluster = Cluster::local({.modules = {make(1)}, .cpus = 1, .max_calls = 1});
    CHECK(cluster.submit("answer").get() == Value(1));
    make(2);
    CHECK(cluster.submit("answer").get() == Value(1));
  }
}

TEST_CASE("cancelling a queued task keeps it from running") {
  const Cluster cluster = probe_cluster();
  cluster.map("probe.gate", Words(2000, ""));
  const Gate first;
  const Gate never;
  cluster.submit("probe.gate", first.path());
  const Future<Value> queued = cluster.submit("probe.gate", never.path());
  first.await_arrival();
  CHECK(queued.cancel());
  CHECK(error_of(queued) == has("Cancelled"));
  CHECK(error_of(cluster.options({.timeout = Seconds(0.05)}).submit("probe.gate", never.path())) ==
        has("TaskTimeout", "0.05 s"));
  REQUIRE(eventually([&] {
    return cluster.workers().at(0).busy_cpus == 1 && cluster.workers().at(0).queued == 0;
  }));
  first.open();
  cluster.submit("probe.gate").get();
  CHECK(never.arrivals() == 0);
}

TEST_CASE("a running task that heeds its flag keeps its executor") {
  const Cluster cluster = probe_cluster();
  const Gate gate;
  const Future<Value> future = cluster.submit("probe.gate", gate.path(), true);
  const pid_t executor = gate.await_arrival();
  CHECK(future.then([](const Value& pid) { return pid; }).cancel());
  CHECK(error_of(future) == has("Cancelled"));
  CHECK(error_of(cluster.options({.run_timeout = Seconds(0.05)})
                     .submit("probe.gate", gate.path(), true)) ==
        has("TaskTimeout", "run_timeout"));
  CHECK(cluster.submit("probe.gate").get() == Value(executor));
}

TEST_CASE("a task that ignores its flag is killed with all its children, and the slot is free") {
  const Cluster cluster = probe_cluster().options({.grace = Seconds(0.1)});
  const Gate gate;
  const Future<Value> future = cluster.submit("probe.gate_with_children", gate.path());
  const std::set<pid_t> family{gate.await_arrival(1), gate.await_arrival(2), gate.await_arrival(3)};
  CHECK(family.size() == 3);
  future.cancel();
  CHECK(cluster.submit("probe.add", 1).get() == Value(11));
  CHECK(eventually([&] { return std::none_of(family.begin(), family.end(), is_running); }));

  CHECK(error_of(cluster.options({.timeout = Seconds(0.2)}).submit("probe.gate", gate.path())) ==
        has("TaskTimeout", "0.2 s"));
  CHECK(cluster.submit("probe.add", 1).get() == Value(11));
}

TEST_CASE("a task that lingers gives up its CPU but not its GPU, and is one at most for each CPU") {
  const Cluster cluster = Cluster::local({.modules = {built("lib/probe.so")}, .cpus = 1, .gpus = 1})
                              .options({.grace = 2 * patience});
  const Gate first;
  const Future<Value> cancelled = cluster.options({.gpus = 1}).submit("probe.gate", first.path());
  const pid_t executor = first.await_arrival();
  cancelled.cancel();
  CHECK(error_of(cancelled) == has("Cancelled"));
  CHECK(cluster.submit("probe.add", 1).get() == Value(11));
  const auto times_out_waiting = [&](double gpus) {
    return error_of(
               cluster.options({.timeout = Seconds(1.5), .gpus = gpus}).submit("probe.add", 1)) ==
           has("TaskTimeout", "while it waited");
  };
  CHECK(times_out_waiting(1));

  const Gate second;
  CHECK(error_of(
            cluster.options({.run_timeout = Seconds(0.05)}).submit("probe.gate", second.path())) ==
        has("TaskTimeout", "run_timeout"));
  CHECK(times_out_waiting(0));
  CHECK(is_running(executor));
  first.open();
  CHECK(cluster.options({.gpus = 1}).submit("probe.add", 1).get() == Value(11));
  CHECK(is_running(second.await_arrival()));
  second.open();
}

TEST_CASE("a thread that an earlier task left can't report or checkpoint as the present one") {
  const Cluster cluster = probe_cluster();
  cluster.submit("probe.leave_thread").get();
  const Future<Value> future = cluster.submit("probe.wake_thread");
  CHECK(future.get() == Value("its own thread's"));
  CHECK(future.reports().size() == 1);
  CHECK(future.reports().contains(1));
}

TEST_CASE("a run timeout doesn't count the wait") {
  const Cluster cluster = probe_cluster();
  const Gate gate;
  cluster.submit("probe.gate", gate.path());
  const Future<Value> patient = cluster.options({.run_timeout = Seconds(1)}).submit("probe.add", 1);
  CHECK(error_of(cluster.options({.timeout = Seconds(1.2)}).submit("probe.add", 1)) ==
        has("TaskTimeout", "while it waited"));
  gate.open();
  CHECK(patient.get() == Value(11));
}

TEST_CASE("a memory limit kills only the task that is over it") {
  const Cluster cluster =
      probe_cluster(1, 2).options({.retries = 0, .memory_bytes = 200 * mebibyte});
  const Gate gate;
  const Future<Value> neighbour = cluster.submit("probe.gate", gate.path());
  const pid_t executor = gate.await_arrival();
  CHECK(error_of(cluster.submit("probe.hog", 300)) ==
        has("LimitExceeded", "probe.hog", "over its limit of 200 MiB"));
  gate.open();
  CHECK(neighbour.get() == Value(executor));
}

TEST_CASE("what an earlier task left in the executor doesn't count against a memory limit") {
  const Cluster cluster = probe_cluster();
  cluster.submit("probe.leak", 100).get();
  CHECK(
      error_of(cluster.options({.memory_bytes = 50 * mebibyte}).submit("probe.mix", 1, 200'000)) ==
      "no error");
}

TEST_CASE("later options keep the earlier ones") {
  CHECK(error_of(probe_cluster()
                     .options({.retries = 0})
                     .options({.timeout = patience})
                     .submit("probe.die", "segv", 1)) == has("TaskCrashed"));
}

TEST_CASE("even the shortest task's change of directory doesn't reach the next") {
  const Cluster cluster = probe_cluster();
  std::vector<Future<Value>> futures;
  while (futures.size() < 2000) {
    futures.push_back(cluster.submit("probe.leave_directory"));
  }
  CHECK(std::all_of(futures.begin(), futures.end(),
                    [](const Future<Value>& future) { return future.get() == Value(true); }));
}

TEST_CASE("a report with no step follows the last one") {
  const Future<Value> future = probe_cluster().submit("probe.report_twice");
  future.get();
  CHECK(future.reports() == Reports{{4, {{"loss", 2}}}, {5, {{"loss", 1}}}});
}

TEST_CASE("the next attempt restores the latest checkpoint, small or large") {
  const Cluster cluster = probe_cluster();
  for (const Value& state :
       {Value(Dict{{"step", 3}, {"rng", BigInt("170141183460469231731687303715884105727")}}),
        Value(Tensor::of(std::vector<float>(1'000'000, 2)))}) {
    const Gate gate;
    const Future<Value> future = cluster.submit("probe.resume", gate.path(), state);
    ::kill(gate.await_arrival(), SIGKILL);
    CHECK((future.get() == state));
  }
}

TEST_SUITE_END();
}  // namespace callsign::test
