#include "client/observer.hpp"
#include "driver/client/src/call_builder.hpp"
#include "driver/client/src/closer.hpp"
#include "driver/client/src/function_pins.hpp"
#include "support/checks.hpp"

namespace callsign::driver {
namespace {

using test::error_of;
using test::has;

/// A driver's parts, connected to one real worker.
struct ClientParts {
  ClientParts() {
    loop.start({&demand, &pins});
    demand.meet_workers(test::patience);
  }
  ClientParts(const ClientParts&) = delete;
  ClientParts& operator=(const ClientParts&) = delete;
  ~ClientParts() { closer.close({.cancel = true}, false); }

  std::shared_ptr<FutureState> call(const char* name, List arguments) {
    return calls.call(pins.pin(name), {std::move(arguments)}, {}, {}, nullptr).state;
  }

  test::Lab lab;
  test::Worker worker{lab.path};
  ClusterDirectory directory{lab.path};
  DriverLoop loop{directory.key(), {{}, directory}, lab.notices.options()};
  Closer closer{loop, nullptr};
  WorkerDemand demand{loop};
  FunctionPins pins{loop, demand};
  CallBuilder calls{loop};
};

}  // namespace

TEST_SUITE_BEGIN("client");

TEST_CASE("ResultDelivery settles futures only when it is told to, and each once") {
  const auto future = std::make_shared<FutureState>(nullptr, wire::TaskId{1});
  ResultDelivery results;
  results.succeed(future, {.value = wire::encode_value(7)}, nullptr, false);
  results.fail(future, ErrorKind::cancelled, "too late");
  CHECK_FALSE(future->done());
  ResultDelivery::Decided decided;
  results.decide(decided);
  ResultDelivery::announce(decided);
  CHECK(future->value() == Value(7));
  CHECK(results.stored_results().empty());
  results.succeed(future, {.stored_bytes = mebibyte}, nullptr, false);
  CHECK(results.stored_results().size() == 1);
}

TEST_CASE_FIXTURE(ClientParts, "DriverLoop passes an error to its caller, and closes after a bug") {
  const test::Gate gate;
  const auto task = call("probe.gate", {gate.path()});
  CHECK(loop.run([&] { return loop.scheduler().has_tasks(); }));
  CHECK_THROWS_AS(loop.run([]() -> int { throw BadOption("no"); }), BadOption);
  CHECK_FALSE(task->done());
  CHECK_THROWS_AS(loop.run([]() -> int { throw std::logic_error("a bug"); }), Cancelled);
  CHECK(error_of([&] { task->value(); }) == has("Cancelled", "a bug"));
  CHECK(error_of([&] { call("probe.gate", {}); }) == has("the cluster is closed", "a bug"));
}

TEST_CASE_FIXTURE(ClientParts, "CallBuilder checks a call, and shares only large values") {
  CHECK(call("probe.add", {1})->value() == Value(11));
  CHECK_THROWS_AS(call("probe.add", {"one"}), SignatureMismatch);
  CHECK(error_of([&] { call("probe.bad_stream", {}); }) == has("call it with stream()"));
  CHECK(calls.share(1, true) == Value(1));
  const Value shared = calls.share(Bytes(mebibyte), true);
  CHECK(shared.get_if<Ref>() != nullptr);
  CHECK(call("probe.echo", {shared})->value() == Value(Bytes(mebibyte)));
}

TEST_CASE_FIXTURE(ClientParts, "FunctionPins keeps a name's function until a reload") {
  CHECK(pins.find("probe.add") == nullptr);
  const PinnedFunction& function = pins.pin("probe.add");
  CHECK(pins.find("probe.add") == &function);
  CHECK(error_of([&] { pins.pin("probe.ad"); }) == has("did you mean probe.add"));
  pins.reload();
  CHECK(pins.find("probe.add") == nullptr);
  CHECK(pins.pin("probe.add").build == function.build);
}

TEST_CASE_FIXTURE(ClientParts, "WorkerDemand says why no worker is left, and finds a new one") {
  demand.require_worker();
  worker.process().kill();
  CHECK(
      loop.await(Clock::now() + test::patience, [](const Census& now) { return now.joined == 0; }));
  CHECK_THROWS_AS(demand.require_worker_or_pool(), Unreachable);
  const test::Worker another(lab.path);
  demand.require_worker(test::patience);
  CHECK(loop.census().joined == 1);
}

TEST_CASE_FIXTURE(ClientParts, "Closer waits for calls, and for whoever holds the cluster open") {
  std::shared_ptr<const std::atomic<bool>> hold = closer.hold_open();
  std::thread closing([this] { closer.close({}, true); });
  CHECK(test::eventually([&] { return hold->load(); }));
  const auto late = call("probe.add", {1, 2});
  hold.reset();
  closing.join();
  CHECK(late->value() == Value(3));
  CHECK_THROWS_AS(closer.finish_work(), Cancelled);
}

TEST_CASE_FIXTURE(ClientParts, "Connections has one WorkerSession join for a worker of two names") {
  const std::string port = worker.record().address.substr(worker.record().address.rfind(':'));
  Observer observer(directory.key(), {{"127.0.0.1" + port, "localhost" + port}},
                    Observer::As::observer);
  observer.meet_workers(test::patience);
  const std::vector<WorkerInfo> sessions = observer.workers();
  REQUIRE(sessions.size() == 2);
  CHECK(sessions[0].problem.empty() != sessions[1].problem.empty());
  CHECK(sessions[0].problem + sessions[1].problem == has("again, under another address"));
}

TEST_CASE_FIXTURE(ClientParts, "Observer asks workers, and is not counted as a driver") {
  Observer observer(directory.key(), {{}, directory}, Observer::As::observer);
  observer.meet_workers(test::patience);
  const auto answers =
      observer.ask([](const std::string& /*id*/) { return wire::Question(); }, test::patience);
  CHECK(answers.at(worker.record().id).at("drivers") == Value(1));
  CHECK(
      observer.ask([](const std::string& /*id*/) { return std::nullopt; }, test::patience).empty());
  Observer stranger(transport::ClusterKey::generate(), {{}, directory}, Observer::As::observer);
  stranger.meet_workers(test::patience);
  CHECK_THROWS_AS(stranger.require_worker_or_pool(), Unauthorized);
}

TEST_SUITE_END();

}  // namespace callsign::driver
