// Trees of nested tasks, gangs and pools, from several drivers at once, with and without faults.
#include "simulation/world.hpp"

#include <algorithm>

namespace callsign::simulation {
namespace {

class ShapesScenario {
 public:
  explicit ShapesScenario(std::uint64_t seed) : world_(seed), time_(world_.time) {}

  std::uint64_t run() {
    populate();
    for (std::uint32_t left = world_.is_calm ? 0 : time_.below(10); left > 0; --left) {
      time_.after(time_.between(1ms, busy_time), [this] { world_.inject_fault(); });
    }
    const Time limit = time_.now() + 20min;
    for (time_.run_until(time_.now() + busy_time);
         !world_.all_settled() ||
         std::ranges::any_of(world_.drivers, std::mem_fn(&Driver::has_tasks));
         time_.run_until(time_.now() + 100ms)) {
      if (time_.now() >= limit) {
        throw Violation("a task never settled, or was never cancelled:" + world_.describe());
      }
    }
    for (Task& task : world_.tasks) {
      task.future.reset();
    }
    // Long enough for surplus executors to exit, and for the tasks of a driver that has crashed.
    time_.run_until(time_.now() + 8s);
    world_.check_nothing_leaked();
    return world_.trace;
  }

 private:
  static constexpr Duration busy_time = 1500ms;

  void populate() {
    world_.is_calm = time_.one_in(4);
    world_.erratic = time_.one_in(2);
    world_.restarts = true;
    world_.two_languages = time_.one_in(2);
    world_.longest_latency = time_.between(50us, 20ms);
    gpus_ = time_.one_in(2) ? 0 : 1 + time_.below(2);
    has_actors_ = time_.one_in(2);
    world_.may_deadlock = gpus_ > 0 || has_actors_;
    for (std::uint32_t left = 1 + time_.below(3); left > 0; --left) {
      cpus_.push_back(world_.add_worker(1 + time_.below(4), 0, gpus_).cpus());
    }
    for (std::uint32_t left = 1 + time_.below(3); left > 0; --left) {
      world_.drivers.emplace_back(world_);
    }
    world_.shape_child = [this](Task& child) { shape(child); };
    for (std::uint32_t bursts = 1 + time_.below(6); bursts > 0; --bursts) {
      add_burst(time_.between(1ms, busy_time), time_.below(world_.drivers.size()));
    }
  }

  void add_burst(Duration delay, std::size_t driver) {
    const std::uint32_t kind = time_.below(4);
    const std::optional<std::uint64_t> actor = has_actors_ && (kind == 0 || time_.one_in(3))
                                                   ? std::optional(add_actor(delay, driver))
                                                   : std::nullopt;
    for (std::uint32_t left = 1 + time_.below(kind < 2 ? 30 : 4); left > 0; --left) {
      Task task{driver, time_.below(function_count)};
      if (kind == 0 && actor) {
        task.function = method_function;
        task.options.cpus = 0;
        task.actor = actor;
      } else if (kind == 2) {
        task.levels = 1 + time_.below(3);
        task.fan = 1 + time_.below(3);
        task.given_actor = actor;
        task.has_endless_leaves = !world_.is_calm && time_.one_in(6);
      }
      shape(task);
      if (kind == 3) {
        make_gang(task);
      }
      const std::uint64_t number = world_.add_task(delay, task);
      if (task.has_endless_leaves || (!world_.is_calm && time_.one_in(12))) {
        cancel_after(delay + time_.between(1us, 500ms), number);
      }
    }
  }

  std::uint64_t add_actor(Duration delay, std::size_t driver) {
    Task actor{driver, constructor_function};
    shape(actor);
    const std::uint64_t number = world_.add_task(delay, actor);
    time_.after(delay + time_.between(1ms, 1s),
                [this, driver, number] { world_.drivers[driver].let_go(number); });
    return number;
  }

  void cancel_after(Duration delay, std::uint64_t number) {
    time_.after(delay, [this, number] {
      Driver& driver = world_.drivers[world_.tasks[number].driver];
      world_.tasks[number].submitted || !driver.alive() ? driver.cancel(number)
                                                        : cancel_after(10ms, number);
    });
  }

  /// It gets as many ranks as might fit.
  void make_gang(Task& task) {
    std::uint64_t room = 0;
    const std::uint64_t share = amount_of(task.options.resources, gpu_resource);
    for (const std::uint32_t cpus : cpus_) {
      room += std::min<std::uint64_t>(cpus / static_cast<std::uint32_t>(task.options.cpus),
                                      share > 0 ? gpus_ * (whole_unit / share) : cpus);
    }
    task.options.ranks = 1 + static_cast<int>(time_.below(room));
  }

  void shape(Task& task) {
    driver::TaskOptions& options = task.options;
    const bool is_function = task.function < function_count;
    task.length = time_.one_in(40) ? time_.between(50ms, 2s)
                                   : time_.between(2us, task.function == 2 ? 100ms : 1ms);
    task.heeds_flags = time_.one_in(2);
    options.grace = std::chrono::floor<std::chrono::milliseconds>(time_.between(1ms, 2s));
    options.retries = time_.one_in(6) ? static_cast<int>(time_.below(2)) : 3;
    if (!world_.is_calm) {
      task.behaviour =
          time_.one_in(10)
              ? static_cast<Task::Behaviour>(time_.below(is_function && task.levels == 0 ? 4 : 3))
              : Task::Behaviour::returns;
      options.retry_exceptions = is_function && time_.one_in(3);
      options.run_timeout = is_function && time_.one_in(30)
                                ? std::optional<Seconds>(time_.between(1ms, 1s))
                                : std::nullopt;
    }
    if (task.function == method_function) {
      return;
    }
    if (gpus_ > 0 && time_.one_in(4)) {
      options.resources[gpu_resource] =
          std::array<std::uint64_t, 3>{300, 500, whole_unit}.at(time_.below(3));
    }
    options.priority =
        time_.one_in(8) ? std::optional(static_cast<int>(time_.below(3)) - 1) : std::nullopt;
    options.fresh_process = time_.one_in(20);
    if (!is_function) {
      options.cpus = static_cast<int>(time_.below(2));
      options.cpu_share =
          options.cpus == 0 ? std::array<std::uint32_t, 3>{0, 250, 600}.at(time_.below(3)) : 0;
      options.replicas = time_.one_in(2) ? 1 : 2 + static_cast<int>(time_.below(3));
      return;
    }
    options.cpus = 1 + static_cast<int>(time_.one_in(5) ? time_.below(std::ranges::max(cpus_)) : 0);
    task.has_large_result = time_.one_in(8);
    shape_family(task);
  }

  void shape_family(Task& task) {
    if (task.has_endless_leaves) {
      // No such leaf may be left to itself by a parent that succeeds.
      task.length = task.levels == 0 ? 2h : task.length;
      task.heeds_flags = false;
    } else if (task.levels > 0) {
      task.style = static_cast<Task::Style>(time_.below(has_actors_ ? 5 : 4));
    } else if (task.parent && time_.one_in(12)) {
      make_gang(task);
    }
  }

  World world_;
  Timeline& time_;
  std::vector<std::uint32_t> cpus_;
  std::uint32_t gpus_ = 0;
  bool has_actors_ = false;
};

}  // namespace

std::uint64_t run_shapes_scenario(std::uint64_t seed) { return ShapesScenario(seed).run(); }

}  // namespace callsign::simulation
