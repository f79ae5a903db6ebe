// The real Scheduler's time for each task, in the simulator of tests/simulation. A request is the
// kind of task, the number of workers and the number of tasks.
#include "requests.hpp"
#include "simulation/world.hpp"

namespace bench {
namespace {

using namespace callsign::simulation;

/// Microseconds a task. Each worker has two CPUs and a GPU.
Figures simulate(const std::string& kind, const Numbers& numbers) {
  const auto workers = static_cast<std::size_t>(numbers.at(0));
  const auto count = static_cast<std::size_t>(numbers.at(1));
  World world(1);
  while (world.workers.size() < workers) {
    world.add_worker(2, 0, 1);
  }
  const Driver& driver = world.drivers.emplace_back(world);
  world.time.run_until(world.time.now() + 100ms);
  Task task;
  task.data_set = kind == "shared" ? 1 : 0;
  if (kind == "gpu") {
    task.options.resources = {{callsign::gpu_resource, callsign::whole_unit}};
  }
  // The program keeps several tasks waiting for each CPU, and drops each future once it has
  // settled.
  const std::size_t window = 16 * workers;
  for (std::size_t dropped = 0; dropped < count;) {
    while (world.tasks.size() < std::min(count, dropped + window)) {
      task.length = world.time.between(10ms, 40ms);
      world.add_task({}, task);
    }
    world.time.run_until(world.time.now() + 5ms);
    for (; dropped < world.tasks.size() && world.tasks[dropped].settlements > 0; ++dropped) {
      require(!world.tasks[dropped].error, "a task failed");
      world.tasks[dropped].future.reset();
      world.tasks[dropped].slot.reset();
    }
  }
  return {1e6 * callsign::Seconds(driver.scheduler_time()).count() / static_cast<double>(count)};
}

}  // namespace
}  // namespace bench

int main() { return bench::serve_requests(bench::simulate); }
