// What the scheduling policy achieves, in simulated time.
#include "simulation/world.hpp"

#include <doctest/doctest.h>

#include <algorithm>

namespace callsign::simulation {
namespace {

void add_tasks(World& world, std::size_t driver, Duration length, Duration total,
               Duration delay = {}, int cpus = 1) {
  Task task{driver, length < 1ms ? 0U : 1U, length};
  task.options.cpus = cpus;
  for (Duration added{0}; added < total; added += length) {
    world.add_task(delay, task);
  }
}

double share_of_first(Worker& worker) {
  return Seconds(worker.time_given_to(0)) /
         Seconds(worker.time_given_to(0) + worker.time_given_to(1));
}

}  // namespace

TEST_SUITE_BEGIN("policy");

TEST_CASE("a tree takes executors by its depth, even if its leaves wait for a GPU") {
  for (const bool leaves_need_gpu : {false, true}) {
    World world(1);
    const Worker& worker = world.add_worker(2, 0, 1);
    world.drivers.emplace_back(world);
    world.is_calm = true;
    world.shape_child = [&](Task& child) {
      child.options.resources = leaves_need_gpu && child.levels == 0
                                    ? Resources{{gpu_resource, whole_unit}}
                                    : Resources();
    };
    world.add_task({}, {.length = 10us, .levels = 2, .fan = 100});
    world.time.run_until(world.time.now() + 60s);
    CHECK(world.all_settled());
    CHECK(world.tasks.size() == 10'101);
    CHECK(worker.most_executors() <= 10);
  }
}

TEST_CASE(
    "a gang is not starved by small tasks: another driver's, or the children of an older one") {
  for (const std::size_t rival : {0U, 1U}) {
    World world(1);
    world.add_worker(2);
    world.add_worker(2);
    world.drivers.emplace_back(world);
    world.drivers.emplace_back(world);
    world.shape_child = [](Task& child) { child.length = 20ms; };
    world.add_task({}, {.driver = rival, .length = 10us, .levels = 1, .fan = 4000});
    const std::uint64_t gang =
        world.add_task(200ms, {.function = 1, .length = 10ms, .options = {.ranks = 4}});
    world.time.run_until(world.time.now() + 2s);
    CAPTURE(rival);
    CHECK(world.tasks[gang].settlements == 1);
    CHECK(world.tasks[0].settlements == 0);
  }
}

TEST_CASE("two drivers get equal CPU time, whatever their tasks' lengths and sizes") {
  struct Mix {
    std::uint32_t worker_cpus;
    Duration first;
    Duration second;
    int second_cpus;
  };
  for (const Mix& mix : {Mix{1, 200ms, 10ms, 1}, Mix{1, 100ms, 500us, 1}, Mix{2, 400us, 50ms, 1},
                         Mix{4, 20ms, 100ms, 3}}) {
    World world(1);
    Worker& worker = world.add_worker(mix.worker_cpus);
    world.drivers.emplace_back(world);
    world.drivers.emplace_back(world);
    add_tasks(world, 0, mix.first, 5s * mix.worker_cpus);
    add_tasks(world, 1, mix.second, 5s * mix.worker_cpus, {}, mix.second_cpus);
    world.time.run_until(world.time.now() + 6s);
    CAPTURE(mix.second.count());
    CHECK(std::abs(share_of_first(worker) - 0.5) < 0.05);
  }
}

TEST_CASE("a driver that comes late gets half from then on, and no more") {
  World world(1);
  Worker& worker = world.add_worker(1);
  world.drivers.emplace_back(world);
  world.drivers.emplace_back(world);
  add_tasks(world, 0, 10ms, 20s);
  add_tasks(world, 1, 10ms, 20s, 5s);
  world.time.run_until(world.time.now() + 10s);
  CHECK(std::abs(share_of_first(worker) - 0.75) < 0.02);
}

TEST_CASE("a large task is not starved by a stream of short ones, its driver's or another's") {
  for (const std::size_t driver : {0U, 1U}) {
    World world(1);
    world.add_worker(4);
    world.drivers.emplace_back(world);
    world.drivers.emplace_back(world);
    const Time start = world.time.now();
    add_tasks(world, driver, 10ms, 10ms, 100ms, 4);
    for (Duration delay{0}; delay < 1s; delay += 10ms) {
      add_tasks(world, 0, 500us, 45ms, delay);
    }
    world.time.run_until(start + 2s);
    CHECK(world.tasks.front().settlements == 1);
    CHECK(world.tasks.front().settled_at < start + 250ms);
  }
}

TEST_CASE("a task that needs every GPU is not starved by shares of one, nor are CPUs left idle") {
  for (const std::size_t driver : {0U, 1U}) {
    World world(1);
    const Worker& worker = world.add_worker(8, 0, 2);
    world.drivers.emplace_back(world);
    world.drivers.emplace_back(world);
    const Time start = world.time.now();
    Task task{driver, 1, 10ms};
    task.options.resources = {{gpu_resource, 2 * whole_unit}};
    world.add_task(100ms, task);
    task.driver = 0;
    task.options.resources = {{gpu_resource, 300}};
    for (Duration delay{0}; delay < 2s; delay += 1ms) {
      task.length = 20ms + delay % 17ms;
      world.add_task(delay, task);
    }
    const std::uint64_t plain = world.add_task(500ms, {0, 2, 10ms});
    world.time.run_until(start + 3s);
    CHECK(worker.serving());
    CHECK(world.tasks.front().settlements == 1);
    CHECK(world.tasks.front().settled_at < start + 400ms);
    CHECK(world.tasks[plain].settlements == 1);
    CHECK(world.tasks[plain].settled_at < start + 600ms);
  }
}

TEST_CASE("the one free GPU of many is found, though its worker has the fewest CPUs free") {
  World world(1);
  while (world.workers.size() < 100) {
    world.add_worker(4, 0, 1);
  }
  world.drivers.emplace_back(world);
  Task task{0, 1, 10s};
  task.options.resources = {{gpu_resource, whole_unit}};
  while (world.tasks.size() < 99) {
    world.add_task(10ms, task);
  }
  add_tasks(world, 0, 10s, 10s, 100ms, 3);
  task.length = 10ms;
  const std::uint64_t last = world.add_task(200ms, task);
  world.time.run_until(world.time.now() + 300ms);
  CHECK(world.tasks[last].settlements == 1);
}

TEST_CASE("the one worker that actors leave room on is found, though it leads in nothing") {
  World world(1);
  world.drivers.emplace_back(world);
  const auto add_worker_with_actor = [&](int cpus, std::uint64_t gpus) {
    world.add_worker(8, 0, 2);
    // It fills the worker until the end, so that the next actor goes to the next worker.
    Task filler{0, 1, 30s};
    filler.options.cpus = 8 - cpus;
    Task actor{0, constructor_function, 1ms};
    actor.options.cpus = cpus;
    set_amount(actor.options.resources, gpu_resource, gpus * whole_unit);
    world.add_task(100ms, actor);
    world.add_task(150ms, filler);
    world.time.run_until(world.time.now() + 200ms);
  };
  for (int pair = 0; pair < 35; ++pair) {
    add_worker_with_actor(1, 2);
    add_worker_with_actor(6, 0);
  }
  add_worker_with_actor(2, 1);
  Task task{0, 2, 10ms};
  task.options.cpus = 4;
  task.options.resources = {{gpu_resource, whole_unit}};
  const std::uint64_t last = world.add_task(40s, task);
  world.time.run_until(world.time.now() + 41s);
  CHECK(world.tasks[last].settlements == 1);
}

TEST_CASE("a task that can run is not held up by hundreds of kinds that wait for a GPU") {
  World world(1);
  world.add_worker(2, 0, 1);
  world.drivers.emplace_back(world);
  Task task{0, 1, 10s};
  for (std::uint64_t share = whole_unit; share > 700; --share) {
    task.options.resources = {{gpu_resource, share}};
    world.add_task(10ms, task);
  }
  const std::uint64_t plain = world.add_task(100ms, {0, 2, 10ms});
  world.time.run_until(world.time.now() + 300ms);
  CHECK(world.tasks[plain].settlements == 1);
}

TEST_CASE("tasks stuck behind long ones at hundreds of workers all move to free ones") {
  constexpr int busy = 300;
  World world(1);
  while (world.workers.size() < busy) {
    world.add_worker(1);
  }
  world.drivers.emplace_back(world);
  // These teach the scheduler that the function is short, so it sends the others ahead.
  add_tasks(world, 0, 100us, 2 * busy * 100us, 10ms);
  for (int count = 0; count < 2 * busy; ++count) {
    world.add_task(500ms, {0, 0, 2s});
  }
  world.time.run_until(world.time.now() + 600ms);
  for (int count = 0; count < busy; ++count) {
    world.add_worker(1);
  }
  world.time.run_until(world.time.now() + 2200ms);
  CHECK(world.all_settled());
}

TEST_CASE("an object that all workers want leaves the driver once") {
  World world(1);
  while (world.workers.size() < 40) {
    world.add_worker(1);
  }
  world.drivers.emplace_back(world);
  Task task{0, 2, 1s};
  task.data_set = 1;
  while (world.tasks.size() < 40) {
    world.add_task(10ms, task);
  }
  world.time.run_until(world.time.now() + 1200ms);
  CHECK(world.all_settled());
  CHECK(world.bytes_from_drivers == large_bytes);
}

TEST_CASE("a large object reaches many workers in little more than the time of one transfer") {
  World world(1);
  world.relays = true;
  world.transfer_time = 2s;
  world.drivers.emplace_back(world);
  for (int worker = 0; worker < 9; ++worker) {
    world.add_worker(1);
    world.add_task(100ms, {.function = 2, .length = 10s, .data_set = 1});
  }
  world.time.run_until(world.time.now() + 2500ms);
  CHECK(std::ranges::all_of(world.tasks, std::identity(), &Task::running));
  CHECK(world.bytes_from_drivers == large_bytes);
}

TEST_CASE("quick rows go in runs, and a slow one holds back none of those behind it") {
  World world(1);
  world.add_worker(1);
  world.add_worker(1);
  world.drivers.emplace_back(world);
  std::vector<Task> rows(2000, {.length = 2us});
  rows[700].length = 1h;
  world.add_map(50ms, rows);
  world.time.run_until(world.time.now() + 200ms);
  CHECK(std::ranges::count(world.tasks, 1, &Task::settlements) == 1999);
  CHECK(std::ranges::count(world.tasks, 1, &Task::starts) == 2000);
  CHECK(world.calls_sent < 50);
}

TEST_CASE("a task waits briefly for the worker that has its input, but not long") {
  for (const Duration length : {100us, 100'000us}) {
    World world(1);
    const std::array workers{&world.add_worker(1), &world.add_worker(1)};
    world.drivers.emplace_back(world);
    // These tell the scheduler how long the function takes.
    add_tasks(world, 0, length, 10 * length);
    Task maker{0, 2, 1ms};
    maker.has_large_result = true;
    Task user{0, world.tasks[0].function, length};
    user.inputs = {world.add_task(1s, maker)};
    for (int count = 0; count < 4; ++count) {
      world.add_task(2s, user);
    }
    world.time.run_until(world.time.now() + 2s + 2 * length + 30ms);
    CHECK(world.all_settled());
    CHECK(workers[0]->bytes_from_peers() + workers[1]->bytes_from_peers() ==
          (length < 1ms ? 0 : large_bytes));
  }
}

TEST_CASE("long tasks bind late, so workers of unequal luck finish together") {
  World world(1);
  world.add_worker(1);
  world.add_worker(1);
  world.drivers.emplace_back(world);
  const Time start = world.time.now();
  add_tasks(world, 0, 1s, 1s);
  add_tasks(world, 0, 100ms, 1s);
  world.time.run_until(start + 1050ms);
  CHECK(world.all_settled());
}

TEST_CASE("a driver that comes during another's long task gets no credit for it") {
  World world(1);
  Worker& worker = world.add_worker(1);
  world.drivers.emplace_back(world);
  world.drivers.emplace_back(world);
  add_tasks(world, 0, 10s, 10s);
  add_tasks(world, 0, 50ms, 10s);
  add_tasks(world, 1, 50ms, 10s, 9900ms);
  world.time.run_until(world.time.now() + 14s);
  CHECK(std::abs(Seconds(worker.time_given_to(1)).count() - 2) < 0.2);
}

TEST_CASE("a worker that can't start more executors serves on with those that it has") {
  World world(1);
  world.max_executors = 2;
  const Worker& worker = world.add_worker(8);
  world.drivers.emplace_back(world);
  add_tasks(world, 0, 100ms, 20s);
  world.time.run_until(world.time.now() + 11s);
  CHECK(world.all_settled());
  CHECK(worker.serving());
}

TEST_CASE("an idle executor of one language makes room for the other where processes run short") {
  World world(1);
  world.two_languages = true;
  world.max_executors = 1;
  world.add_worker(2);
  world.drivers.emplace_back(world);
  for (const std::uint32_t function : {0U, 2U, 1U}) {
    world.add_task({}, {0, function, 10ms});
  }
  world.time.run_until(world.time.now() + 10s);
  CHECK(world.all_settled());
}

TEST_CASE("an executor that hangs as it loads is replaced, and its task loses nothing") {
  World world(1);
  world.add_worker(1, 1);
  world.hanging_loads = 1;
  world.drivers.emplace_back(world);
  add_tasks(world, 0, 10ms, 20ms);
  world.tasks.back().options.retries = 0;
  world.time.run_until(world.time.now() + bounds::load_time + 1s);
  CHECK(world.all_settled());
  CHECK(world.tasks.back().starts == 1);
}

TEST_SUITE_END();
}  // namespace callsign::simulation
