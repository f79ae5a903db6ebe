#include "schedule/fixture.hpp"

namespace callsign::driver::schedule {

TEST_SUITE_BEGIN("schedule");

using Decision = Placement::Decision::Kind;

TEST_CASE_FIXTURE(SchedulerTables, "Placement has a task of unknown length wait for a free CPU") {
  Worker& busy = add_worker(1);
  Worker& free = add_worker(1);
  tables.tasks.assign(queue_task(), busy, 0);
  const auto task = queue_task();
  tables.placement.begin_pass();
  CHECK(tables.placement.choose(*task->queue).worker == &free);
  tables.tasks.assign(task, free, 0);
  ReadyQueue& queue = *queue_task()->queue;
  CHECK(tables.placement.choose(queue).kind == Decision::wait);
  CHECK(tables.placement.is_blocked(queue));
  tables.placement.begin_pass();
  CHECK_FALSE(tables.placement.is_blocked(queue));
}

TEST_CASE_FIXTURE(SchedulerTables, "Placement sends a short task ahead, unless it has no retries") {
  Worker& worker = add_worker(1);
  const auto first = queue_task();
  ReadyQueue& queue = *first->queue;
  queue.estimate.observe(std::chrono::microseconds(10));
  tables.tasks.assign(first, worker, 0);
  const auto second = queue_task();
  tables.placement.begin_pass();
  CHECK(tables.placement.choose(queue).kind == Decision::place);
  second->request.options.retries = 0;
  CHECK(tables.placement.choose(queue).kind == Decision::wait);
}

TEST_CASE_FIXTURE(SchedulerTables, "Placement refuses arguments that its worker can't take") {
  add_worker(1);
  const auto task = queue_task();
  task->request.arguments = wire::encode_value(Bytes(2 * mebibyte));
  tables.placement.begin_pass();
  CHECK(tables.placement.choose(*task->queue).kind == Decision::too_large);
}

TEST_SUITE_END();

}  // namespace callsign::driver::schedule
