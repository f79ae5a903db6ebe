#include "schedule/fixture.hpp"

namespace callsign::driver::schedule {

TEST_SUITE_BEGIN("schedule");

TEST_CASE_FIXTURE(SchedulerTables, "WorkerTable groups like workers, and ranks the freest first") {
  Worker& first = add_worker(2);
  const Worker& second = add_worker(2);
  CHECK(first.group == second.group);
  CHECK(add_worker(4).group != first.group);
  tables.tasks.assign(queue_task({.cpus = 2}), first, 0);
  CHECK(first.group->ranks.begin()->id == second.id);
  CHECK(tables.workers.free_count() == 2);
  CHECK(tables.workers.overloaded_count() == 0);
  tables.tasks.assign(queue_task(), first, 0);
  CHECK(&tables.workers.next_overloaded(false) == &first);
  CHECK(tables.workers.workers_needed(6, {}) == 3);
}

TEST_CASE_FIXTURE(SchedulerTables, "WorkerTable says when a group loses its last worker") {
  Worker& first = add_worker(1);
  Worker& second = add_worker(1);
  CHECK_FALSE(tables.workers.leave(first));
  CHECK(tables.workers.leave(second));
  CHECK(tables.workers.functions().empty());
  CHECK_THROWS_AS(add_worker(0), BadMessage);
}

TEST_CASE_FIXTURE(SchedulerTables, "TaskTable gives back all that a task had booked") {
  Worker& worker = add_worker(4, "host", {{"licence", 3}});
  const auto task = queue_task({.cpus = 2, .resources = {{"licence", 2}}});
  tables.tasks.assign(task, worker, 100);
  CHECK(std::tuple(worker.cpus, worker.bytes, worker.resources.size()) == std::tuple(2, 100U, 1U));
  tables.tasks.free_cpus(*task);
  CHECK(std::tuple(worker.cpus, worker.resources.size()) == std::tuple(0, 1U));
  tables.tasks.erase(task);
  CHECK(std::tuple(worker.cpus, worker.bytes, worker.resources.size()) == std::tuple(0, 0U, 0U));
  CHECK(worker.backlog == Duration());
  CHECK(tables.tasks.all().empty());
}

TEST_CASE_FIXTURE(SchedulerTables, "TaskTable finds a task overdue until it settles, once") {
  add_worker(1);
  const auto task = queue_task({.timeout = Seconds(2)});
  tables.now += std::chrono::seconds(1);
  CHECK_FALSE(tables.tasks.next_overdue());
  tables.now += std::chrono::seconds(1);
  CHECK(tables.tasks.next_overdue() == task);
  CHECK(tables.tasks.settle(*task));
  CHECK_FALSE(tables.tasks.settle(*task));
  CHECK_FALSE(tables.tasks.next_overdue());
}

TEST_CASE_FIXTURE(SchedulerTables, "ReadyQueues keeps like tasks together, and routes them") {
  Worker& small = add_worker(1);
  const auto wide = queue_task({.cpus = 2});
  const auto narrow = queue_task();
  CHECK(queue_task()->queue == narrow->queue);
  CHECK(tables.queues.waiting().size() == 2);
  CHECK(tables.queues.waiting().begin()->second == wide->queue);
  CHECK(wide->queue->routes.empty());
  const Worker& large = add_worker(2);
  CHECK(wide->queue->route_to(large) != nullptr);
  CHECK(wide->queue->route_to(small) == nullptr);
}

TEST_CASE_FIXTURE(SchedulerTables, "ReadyQueues has further variants share one queue") {
  add_worker(1);
  for (std::uint64_t variant = 1; variant <= 100; ++variant) {
    queue_task({}, wire::VariantName{variant});
  }
  CHECK(tables.queues.waiting().size() == 33);
}

TEST_CASE_FIXTURE(SchedulerTables, "ActorTable holds calls back until an earlier life's are in") {
  add_worker(1);
  const auto constructor = queue_task();
  const wire::TaskId id = constructor->request.id;
  const PinnedFunction method{.role = Role::method};
  Task call({.function = &method, .actor = id}, *constructor->queue);
  tables.actors[id] = {.sent = 2, .alive = true};
  tables.actors.method_came_back(call);
  CHECK_FALSE(tables.actors[id].alive);
  tables.actors.task_left(call);
  CHECK(tables.actors[id].stale == 1);
  tables.actors.task_left(call);
  CHECK(tables.actors[id].stale == 0);
  CHECK(tables.actors.take_woken() == id);
  CHECK_FALSE(tables.actors.take_woken());
}

TEST_CASE_FIXTURE(SchedulerTables, "KernelLocations has one task compile on each host") {
  constexpr wire::VariantName variant{7};
  Worker& compiling = add_worker(2, "a");
  const Worker& neighbour = add_worker(2, "a");
  const Worker& elsewhere = add_worker(2, "b");
  const auto first = queue_task({}, variant);
  const auto second = queue_task({}, variant);
  tables.tasks.assign(first, compiling, 0);
  CHECK(KernelLocations::awaits_compile(*second, neighbour));
  CHECK_FALSE(KernelLocations::awaits_compile(*second, elsewhere));
  tables.kernels.task_prepared(*first);
  CHECK_FALSE(KernelLocations::awaits_compile(*second, neighbour));
  CHECK(tables.kernels.some_holders(variant) == std::vector{compiling.id});
  tables.kernels.worker_lost(compiling);
  CHECK(tables.kernels.some_holders(variant).empty());
}

TEST_CASE_FIXTURE(SchedulerTables, "FunctionDirectory says why a task has no route") {
  add_worker(2);
  FunctionDirectory& functions = tables.workers.functions();
  const PinnedFunction& function = functions.pin("f");
  CHECK(&functions.pin("f") == &function);
  CHECK(functions.routes(function, 2, {}).size() == 1);
  CHECK(functions.routes(function, 3, {}).empty());
  CHECK(functions.obstacle(function, 3, {}).reason == test::has("3 CPUs"));
  CHECK_THROWS_AS(functions.pin("g"), UnknownFunction);
}

TEST_SUITE_END();

}  // namespace callsign::driver::schedule
