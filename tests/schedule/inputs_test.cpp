#include "schedule/fixture.hpp"

namespace callsign::driver::schedule {

TEST_SUITE_BEGIN("schedule");

TEST_CASE_FIXTURE(SchedulerTables,
                  "Dependencies wakes a task for its last input, or a failed one") {
  add_worker(1);
  const std::vector inputs{std::make_shared<Outcome>(), std::make_shared<Outcome>()};
  const auto task = tables.tasks.add(request({}, inputs));
  task->make_extras();
  tables.dependencies.add(*task);
  CHECK(tables.dependencies.take_woken() == task->request.id);
  const auto succeed = [&](Outcome& input) {
    input.phase = Outcome::Phase::small;
    input.small_value = wire::encode_value(1);
    tables.dependencies.wake_dependents(input);
  };
  SUBCASE("succeeding") {
    succeed(*inputs[0]);
    CHECK_FALSE(tables.dependencies.take_woken());
    CHECK_FALSE(Dependencies::gather(*task).is_ready);
    succeed(*inputs[1]);
    CHECK(Dependencies::gather(*task).is_ready);
  }
  SUBCASE("failing") {
    inputs[0]->cause = std::make_shared<Cause>(Cause{ErrorKind::task_failed, "it broke"});
    tables.dependencies.wake_dependents(*inputs[0]);
    CHECK(Dependencies::gather(*task).error.value_or(Cause()).message == test::has("it broke"));
  }
  CHECK(tables.dependencies.take_woken() == task->request.id);
}

TEST_CASE_FIXTURE(SchedulerTables, "Objects uploads one copy, and has workers fetch the rest") {
  constexpr wire::ObjectName name{1, 2};
  Objects& objects = tables.objects;
  const auto messages = [&] {
    while (objects.next_change()) {
    }
    return std::exchange(sent, {});
  };
  Outcome use;
  objects.put(use, name, wire::encode_value(Bytes(mebibyte)));
  objects.bring(name, WorkerId{1}, {});
  objects.bring(name, WorkerId{2}, {});
  CHECK(messages().size() == 1);
  objects.receive(WorkerId{1}, wire::Holding{name, false}, {});
  CHECK(std::holds_alternative<wire::Object>(messages().at(0)));
  objects.receive(WorkerId{1}, wire::Holding{name, true}, {});
  CHECK(std::get<wire::Hold>(messages().at(0)).source == "address");
  objects.receive(WorkerId{2}, wire::Holding{name, true}, {});
  CHECK(objects.bring(name, WorkerId{2}, {}).ready);
  objects.release(name);
  CHECK(messages().size() == 2);
  CHECK(objects.size() == 0);
}

TEST_CASE_FIXTURE(SchedulerTables, "LineageTable keeps a result's inputs until it is forgotten") {
  constexpr wire::ObjectName input{1, 1};
  constexpr wire::ObjectName result{1, 2};
  add_worker(1);
  std::deque<wire::ObjectName> changed;
  LineageTable lineages(changed);
  const auto stored = std::make_shared<Outcome>();
  stored->name = input;
  lineages.remember(result, {request({}, {stored}), 0, 0});
  CHECK(lineages.find(result)->sources.at(0).name == input);
  CHECK(lineages.is_input(input));
  lineages.account(result, bounds::max_history_bytes);
  CHECK(lineages.find(result) == nullptr);
  CHECK_FALSE(lineages.is_input(input));
  CHECK(changed == std::deque{input, result});
  lineages.remember(result, {request({.retries = 0}), 0, 0});
  CHECK(lineages.why_missing(result) == test::has("no retries"));
}

TEST_SUITE_END();

}  // namespace callsign::driver::schedule
