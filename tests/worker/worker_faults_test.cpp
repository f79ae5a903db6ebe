#include "os/process_table.hpp"
#include "support/checks.hpp"
#include "support/modules.hpp"

#include <csignal>
#include <future>

namespace callsign::test {

TEST_SUITE_BEGIN("worker_faults");

TEST_CASE(
    "a killed worker's task resumes elsewhere from its checkpoint, and nothing is left behind") {
  const Lab lab;
  Worker first(lab.path, {"--cpus", "2"});
  const Cluster cluster = lab.connect();
  const Gate gate;
  const Gate family_gate;
  const Future<Value> future = cluster.submit("probe.resume", gate.path(), "saved");
  const Future<Value> once =
      cluster.options({.retries = 0}).submit("probe.gate_with_children", family_gate.path());
  const std::vector<pid_t> processes{gate.await_arrival(), family_gate.await_arrival(1),
                                     family_gate.await_arrival(2), family_gate.await_arrival(3)};
  const Worker second(lab.path);
  first.process().signal(SIGKILL);

  CHECK(future.get() == Value("saved"));
  CHECK(future.record().worker == second.record().id);
  CHECK(error_of(once) == has("WorkerLost", "probe.gate_with_children", first.record().id));
  CHECK(lab.notices.eventually_say(has("lost worker " + first.record().id)));
  CHECK(eventually([&] { return std::none_of(processes.begin(), processes.end(), is_running); }));
  CHECK(family_gate.arrivals() == 3);
}

TEST_CASE("a frozen worker's task runs elsewhere, its late answer is ignored, and it rejoins") {
  const Lab lab;
  Worker frozen(lab.path);
  const Cluster cluster = lab.connect({.worker_timeout = Seconds(2)});
  const Gate gate;
  const Future<Value> future = cluster.submit("probe.gate", gate.path());
  gate.await_arrival();
  const Worker other(lab.path);
  frozen.process().signal(SIGSTOP);
  const pid_t second_executor = gate.await_arrival(2);
  gate.open();
  CHECK(future.get() == Value(second_executor));
  CHECK(lab.notices.eventually_say(has(frozen.record().id, "silent for 2 s")));

  frozen.process().signal(SIGCONT);
  const Gate both;
  cluster.submit("probe.gate", both.path());
  cluster.submit("probe.gate", both.path());
  CHECK(both.await_arrival(1) != both.await_arrival(2));
  CHECK(future.get() == Value(second_executor));
}

TEST_CASE("a task that computes for longer than the timeout doesn't look like a dead worker") {
  const Lab lab;
  const Worker worker(lab.path);
  CHECK(lab.connect({.worker_timeout = Seconds(2)})
            .options({.retries = 0})
            .submit("probe.mix", 1, 4'500'000)
            .get() == Value(38));
}

TEST_CASE("a worker that restarts on the same port rejoins") {
  const Lab lab;
  std::optional<Worker> worker(std::in_place, lab.path);
  const std::string address = worker->record().address;
  const Cluster cluster =
      Cluster::connect(lab.path, {.addresses = {address}, .driver = lab.notices.options()});
  const Gate gate;
  const Future<Value> future = cluster.submit("probe.gate", gate.path());
  gate.await_arrival();
  worker.emplace(lab.path, Words{"--listen", address});
  gate.await_arrival(2);
  gate.open();
  CHECK(future.record().worker == worker->record().id);
}

TEST_CASE("SIGTERM drains a worker, and no task spends an attempt") {
  const Lab lab;
  Worker leaving(lab.path, {"--cpus", "3", "--drain-time", "100"});
  const Cluster cluster = lab.connect().options({.retries = 1});
  const Gate polite;
  const Gate deaf;
  const Gate finishing;
  const Future<Value> handed_back = cluster.submit("probe.resume", polite.path(), "one", true);
  const Future<Value> killed = cluster.submit("probe.gate", deaf.path());
  const Future<Value> finished = cluster.submit("probe.gate", finishing.path());
  const Future<Value> queued = cluster.options({.retries = 0}).submit("probe.add", 1);
  polite.await_arrival();
  deaf.await_arrival();
  finishing.await_arrival();

  leaving.process().signal(SIGTERM);
  REQUIRE(eventually([&] { return ClusterDirectory(lab.path).records().empty(); }));
  const Worker staying(lab.path);
  CHECK(handed_back.get() == Value("one"));
  CHECK(queued.record().worker == staying.record().id);
  finishing.open();
  CHECK(finished.record().worker == leaving.record().id);

  leaving.process().signal(SIGTERM);
  CHECK(exits_cleanly(leaving));
  // Its one retry must still be there for this.
  ::kill(deaf.await_arrival(2), SIGKILL);
  deaf.await_arrival(3);
  deaf.open();
  CHECK(killed.record().attempts == 3);
}

TEST_CASE("calls that are on their way to a draining worker lose no attempt") {
  const Lab lab;
  Worker leaving(lab.path);
  const Cluster cluster = lab.connect({.wait_for_worker = patience}).options({.retries = 0});
  cluster.map("probe.add", List(2000, 1));
  cluster.submit("probe.misalignment", Tensor()).get();
  // While the worker stands still, the upload can't finish.
  leaving.process().signal(SIGSTOP);
  const Future<Value> upload =
      cluster.submit("probe.misalignment", Tensor::zeros(DType::u8, {100 << 20}));
  const Future<Value> behind = cluster.submit("probe.add", 1);
  cluster.workers();
  leaving.process().signal(SIGTERM);
  leaving.process().signal(SIGCONT);
  CHECK(exits_cleanly(leaving));
  const Worker staying(lab.path);
  CHECK(error_of(upload) == "no error");
  CHECK(error_of(behind) == "no error");
}

TEST_CASE("SIGTERM to every process of a job still lets a task finish, and new calls wait") {
  const Lab lab;
  Worker leaving(lab.path);
  const Cluster cluster = lab.connect({.wait_for_worker = patience}).options({.retries = 0});
  const Gate gate;
  const Future<Value> running = cluster.submit("probe.gate", gate.path());
  ::kill(gate.await_arrival(), SIGTERM);
  leaving.process().signal(SIGTERM);
  REQUIRE(eventually([&] { return serving(cluster) == 0; }));
  auto first_use =
      std::async(std::launch::async, [&] { return cluster.submit("probe.add", 1).get(); });
  CHECK(lab.notices.eventually_say(has("probe.add waits up to")));
  const Worker staying(lab.path);
  CHECK(first_use.get() == Value(11));
  gate.open();
  CHECK(running.record().worker == leaving.record().id);
}

TEST_CASE("a worker whose output nobody reads keeps serving") {
  const Lab lab;
  const os::Pipe unread = os::make_pipe();
  const os::Process worker(
      {.arguments = {built("bin/callsign"), "worker", "--module", built("lib/probe.so"), "--listen",
                     "127.0.0.1", "--cluster", lab.path},
       .descriptors = {-1, unread.writer.get(), unread.writer.get()}});
  REQUIRE(eventually([&] { return !ClusterDirectory(lab.path).records().empty(); }));
  CHECK(lab.connect()
            .options({.retries = 0})
            .map("probe.print", Words(10, std::string(mebibyte, '.')))
            .size() == 10);
}

TEST_CASE("a drain never runs a task with no retries twice") {
  const Lab lab;
  Worker worker(lab.path, {"--drain-time", "0"});
  const Cluster cluster = lab.connect().options({.retries = 0});
  const Gate gate;
  const Future<Value> future = cluster.submit("probe.gate", gate.path());
  gate.await_arrival();
  worker.process().signal(SIGTERM);
  CHECK(error_of(future) == has("WorkerLost", "no retries"));
  CHECK(exits_cleanly(worker));
}

TEST_CASE("when a driver is interrupted or killed, its tasks stop") {
  const Lab lab;
  const Worker worker(lab.path);
  for (const int signal : {SIGINT, SIGKILL}) {
    const Gate gate;
    os::Process driver({.arguments = {built("bin/callsign"), "call", "probe.gate", gate.path(),
                                      "--grace", "0.1", "--cluster", lab.path}});
    const pid_t executor = gate.await_arrival();
    driver.signal(signal);
    CHECK(driver.wait_until(Clock::now() + patience).value_or(os::ExitStatus()).signal == signal);
    CHECK(eventually([&] { return !is_running(executor); }));
  }
  CHECK(lab.connect().submit("probe.add", 1).get() == Value(11));
}

TEST_CASE("private workers go with a driver that is killed") {
  const Gate gate;
  os::Process driver(
      {.arguments = {built("bin/callsign"), "call", "probe.gate_with_children", gate.path(),
                     "--workers", "2", "--module", built("lib/probe.so")}});
  gate.await_arrival(3);
  const std::vector<pid_t> processes = os::process_tree(driver.pid());
  CHECK(processes.size() == 7);
  driver.signal(SIGKILL);
  CHECK(eventually([&] { return std::none_of(processes.begin(), processes.end(), is_running); }));
}

TEST_CASE("a call that no worker can serve says why it waits, then fails with the reason") {
  const Lab lab;
  std::optional<Worker> worker(std::in_place, lab.path);
  const Cluster cluster = lab.connect({.wait_for_worker = Seconds(0.2)});
  CHECK(error_of(cluster.options({.cpus = 4}).submit("probe.add", 1)) ==
        has("LimitExceeded", "waited 0.2 s", "needs 4 CPUs", "has 1"));
  CHECK(
      lab.notices.eventually_say(has("probe.add waits up to 0.2 s for a worker: it needs 4 CPUs")));
  worker.reset();
  CHECK(error_of(cluster.submit("probe.add", 1)) == has("Unreachable", "no worker is connected"));
  CHECK(error_of([&] { cluster.submit("probe.echo", 1); }) == has("Unreachable"));
}

TEST_CASE("a call that waits is served by a worker that comes in time") {
  const Lab lab;
  const Worker small(lab.path);
  const Cluster cluster = lab.connect({.wait_for_worker = patience});
  const Future<Value> future = cluster.options({.cpus = 2}).submit("probe.add", 1);
  CHECK(lab.notices.eventually_say(has("waits up to")));
  CHECK(cluster.submit("probe.add", 2).get() == Value(12));
  const Worker large(lab.path, {"--cpus", "2"});
  CHECK(future.record().worker == large.record().id);
}

TEST_CASE("workers with another build or signature are left out and named") {
  const Lab lab;
  std::optional<Worker> original(std::in_place, lab.path,
                                 Words{"--module", lab.folder.write("a/m.cpp", answer_module(1))});
  const Cluster pinned = lab.connect({.wait_for_worker = Seconds(0.2)});
  pinned.submit("answer").get();

  const Worker edited(lab.path, {"--module", lab.folder.write("b/m.cpp", answer_module(2))});
  CHECK(lab.notices.eventually_say(
      has("leaving out worker " + edited.record().id, "answer() -> int, build")));
  CHECK(error_of([&] { lab.connect().submit("answer"); }) ==
        has("BuildMismatch", original->record().id, edited.record().id, "--build-id"));
  const Cluster mixed = lab.connect({.allow_mixed_builds = true});
  mixed.submit("answer").get();

  const Worker retyped(
      lab.path,
      {"--module",
       lab.folder.write("c/m.cpp",
                        module_text("registry.add(\"answer() -> float\", [] { return 3.0; });"))});
  CHECK(lab.notices.eventually_say(
      has("leaving out worker " + retyped.record().id, "answer() -> float")));
  CHECK(error_of([&] { lab.connect({.allow_mixed_builds = true}).submit("answer"); }) ==
        has("BuildMismatch"));
  std::vector<Future<Value>> futures;
  while (futures.size() < 100) {
    futures.push_back(pinned.submit("answer"));
  }
  CHECK(std::all_of(futures.begin(), futures.end(),
                    [](const auto& future) { return future.get() == Value(1); }));

  original.reset();
  CHECK(error_of(pinned.submit("answer")) == has("BuildMismatch", edited.record().id));
  CHECK(mixed.submit("answer").get() == Value(2));
}

TEST_CASE("a stated build id makes different files one build") {
  const Lab lab;
  const Worker one(lab.path,
                   {"--module", lab.folder.write("a/m.cpp", answer_module(1)), "--build-id", "v7"});
  const Worker two(lab.path,
                   {"--module", lab.folder.write("b/m.cpp", answer_module(1) + "// A remark.\n"),
                    "--build-id", "v7"});
  const Cluster cluster = lab.connect();
  CHECK(cluster.submit("answer").get() == Value(1));
  REQUIRE(cluster.functions().size() == 1);
  CHECK(cluster.functions()[0].build == "v7");
  CHECK(cluster.functions()[0].workers.size() == 2);
}

TEST_CASE("a lost worker spends no retry of the tasks that only waited there") {
  for (const int retries : {0, 1}) {
    const Lab lab;
    std::optional<Worker> worker(std::in_place, lab.path);
    const auto through =
        lab.connect().options({.retries = retries}).function<Index(std::string)>("probe.gate");
    // So that these count as short, and may be sent ahead.
    through.map(Words(500));
    const Gate gate;
    const Future<Index> running = through.submit(gate.path());
    std::vector<Future<Index>> waiting;
    while (waiting.size() < 200) {
      waiting.push_back(through.submit(""));
    }
    for (int losses = 1; losses <= retries + 1; ++losses) {
      gate.await_arrival(static_cast<std::size_t>(losses));
      worker.emplace(lab.path);
    }
    CHECK(error_of(running) == has("WorkerLost"));
    CHECK(std::ranges::all_of(waiting, [](const auto& future) { return !future.error(); }));
    CHECK(gate.arrivals() == retries + 1);
  }
}

TEST_SUITE_END();
}  // namespace callsign::test
