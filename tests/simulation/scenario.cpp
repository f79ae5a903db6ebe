#include "simulation/world.hpp"

#include <algorithm>

namespace callsign::simulation {
namespace {

constexpr Duration stormy_time = 1500ms;
constexpr Duration longest_grace = 3s;
/// Several ticks and round trips, and the time for which a cancelled task may hold what it has.
constexpr Duration longest_idle = longest_grace + 500ms;

class Scenario {
 public:
  explicit Scenario(std::uint64_t seed) : world_(seed), time_(world_.time) {}

  void run() {
    populate();
    for (std::uint32_t left = time_.one_in(4) ? 0 : time_.below(12); left > 0; --left) {
      time_.after(time_.between(1ms, stormy_time), [this] { world_.inject_fault(); });
    }
    time_.every(100ms, [this] {
      check_no_cpu_idles();
      return true;
    });
    const Time limit = time_.now() + 1h;
    for (time_.run_until(time_.now() + stormy_time); !world_.all_settled();
         time_.run_until(time_.now() + 100ms)) {
      require(time_.now() < limit, "a task never settled");
    }
    for (Task& task : world_.tasks) {
      task.future.reset();
    }
    time_.run_until(time_.now() + (with_data_ ? 30s : 0s) + longest_grace + 4 * silence_limit);
    world_.check_nothing_leaked();
  }

  std::uint64_t trace() const { return world_.trace; }

 private:
  void populate() {
    world_.erratic = time_.one_in(2);
    world_.restarts = true;
    world_.two_languages = time_.one_in(2);
    with_data_ = time_.one_in(2);
    world_.peers_fail = time_.one_in(3);
    world_.relays = time_.one_in(2);
    world_.disks_fill = time_.one_in(6);
    gpus_ = with_data_ ? time_.below(3) : 0;
    variants_ = time_.one_in(2) ? 0 : (time_.one_in(4) ? 200 : 3);
    world_.longest_latency = time_.between(50us, 20ms);
    for (std::uint32_t left = 1 + time_.below(4); left > 0; --left) {
      most_cpus_ = std::max(
          most_cpus_,
          world_.add_worker(1 + time_.below(4), time_.one_in(5) ? 1 + time_.below(20) : 0, gpus_)
              .cpus());
    }
    most_cpus_ = time_.one_in(2) ? 1 : most_cpus_;
    for (std::uint32_t left = 1 + time_.below(3); left > 0; --left) {
      world_.drivers.emplace_back(world_);
    }
    for (std::uint32_t bursts = 1 + time_.below(8); bursts > 0; --bursts) {
      const Duration delay = time_.between(1ms, stormy_time);
      Task like{time_.below(world_.drivers.size()), time_.below(function_count)};
      like.options.cpus = 1 + static_cast<int>(time_.one_in(3) ? time_.below(most_cpus_) : 0);
      if (gpus_ > 0 && time_.one_in(3)) {
        const std::array<std::uint64_t, 4> shares{300, 500, whole_unit, gpus_ * whole_unit};
        like.options.resources[gpu_resource] = shares.at(time_.below(shares.size()));
      }
      if (time_.one_in(4)) {
        add_map(delay, like);
        continue;
      }
      if (with_data_ && time_.one_in(4)) {
        like = add_actor(delay, like);
      }
      for (std::uint32_t left = 1 + time_.below(like.function == 0 ? 100 : 20); left > 0; --left) {
        add_task(delay, like);
      }
    }
  }

  /// Returns what its calls are like.
  Task add_actor(Duration delay, Task like) {
    like.function = constructor_function;
    const std::uint64_t number = add_task(delay, like);
    Task method{like.driver, method_function};
    method.options.cpus = 0;
    method.actor = number;
    return method;
  }

  void add_data(Duration delay, Task& task) {
    const std::uint64_t number = world_.tasks.size();
    task.has_large_result = task.function != constructor_function && time_.one_in(2);
    task.data_set = time_.one_in(4) ? 1 + time_.below(3) : 0;
    // An actor's call could wait for ever on a task that needs the very CPU that the actor holds.
    for (std::uint32_t left = number > 0 && !task.actor ? time_.below(3) : 0; left > 0; --left) {
      const std::uint64_t input = number - 1 - time_.below(std::min<std::uint64_t>(number, 12));
      const Task& other = world_.tasks[input];
      if (other.driver == task.driver && !other.is_row && other.function != constructor_function &&
          (task.inputs.empty() || task.inputs[0] != input)) {
        task.inputs.push_back(input);
      }
    }
    const auto at_driver = [&](Duration after, void (Driver::*action)(std::uint64_t)) {
      time_.after(delay + after, [this, number, action, driver = task.driver] {
        (world_.drivers[driver].*action)(number);
      });
    };
    if (time_.one_in(4)) {
      at_driver(time_.between(1ms, 2s), &Driver::fetch);
    }
    if (task.function == constructor_function || time_.one_in(2)) {
      at_driver(time_.between(1ms, 1s), &Driver::let_go);
    }
  }

  /// Function 0 is short, with rare long calls that fool the estimates. Function 2 is long.
  void choose_behaviour(Task& task) {
    const std::array<Duration, function_names.size()> longest{50us, 10ms, 400ms, 50ms, 10ms};
    task.length =
        time_.one_in(60) ? time_.between(50ms, 4s) : time_.between(2us, longest.at(task.function));
    task.behaviour =
        time_.one_in(8) ? static_cast<Task::Behaviour>(time_.below(4)) : Task::Behaviour::returns;
    task.heeds_flags = time_.one_in(2);
  }

  void choose_options(Task& task) {
    task.options.retries = time_.one_in(3) ? static_cast<int>(time_.below(2)) : 3;
    task.options.retry_exceptions = time_.one_in(2);
    task.options.timeout =
        time_.one_in(20) ? std::optional<Seconds>(time_.between(1ms, 2s)) : std::nullopt;
    task.options.run_timeout =
        time_.one_in(20) ? std::optional<Seconds>(time_.between(1ms, 1s)) : std::nullopt;
    task.options.grace =
        std::chrono::floor<std::chrono::milliseconds>(time_.between(1ms, longest_grace));
  }

  /// Its rows are mostly plain, or there would be no runs.
  void add_map(Duration delay, Task like) {
    like.function = 0;
    like.length = time_.between(1us, 20us);
    choose_options(like);
    const std::uint32_t count = 1 + time_.below(300);
    std::vector<Task> rows(count, like);
    const std::uint32_t odds = 1 + time_.below(30);
    for (Task& row : rows) {
      if (time_.one_in(odds)) {
        choose_behaviour(row);
      }
    }
    const std::uint64_t first = world_.add_map(delay, std::move(rows));
    if (time_.one_in(8)) {
      time_.after(delay + time_.between(1us, 50ms), [this, first, count, driver = like.driver] {
        world_.drivers[driver].cancel_rows(first, count);
      });
    }
  }

  std::uint64_t add_task(Duration delay, Task task) {
    choose_behaviour(task);
    choose_options(task);
    task.argument_bytes = time_.one_in(20) ? 8 + time_.below(2 * mebibyte) : 8;
    if (task.function >= constructor_function) {
      task.options.retry_exceptions = false;
    }
    if (task.function < constructor_function && variants_ > 0) {
      task.variant = wire::VariantName{1 + time_.below(variants_)};
    }
    if (task.function == constructor_function) {
      task.options.timeout = task.options.run_timeout = std::nullopt;
    }
    if (with_data_) {
      add_data(delay, task);
    }
    const std::uint64_t number = world_.add_task(delay, task);
    if (time_.one_in(15)) {
      time_.after(delay + time_.between(1us, 500ms),
                  [this, number, driver = task.driver] { world_.drivers[driver].cancel(number); });
    }
    return number;
  }

  void check_no_cpu_idles() const {
    const Time long_ago = time_.now() - longest_idle;
    for (const Worker& worker : world_.workers) {
      // A worker may hold some of its CPUs back for a task that needs several, but never all.
      if (!worker.serving() ||
          (most_cpus_ == 1 ? worker.partly_idle_since() : worker.idle_since()) > long_ago) {
        continue;
      }
      for (const Task& task : world_.tasks) {
        // With data, a task may also wait for inputs, a GPU or an actor.
        const bool waits = task.submitted && task.settlements == 0 && task.running == 0 &&
                           task.waiting_since <= long_ago && !with_data_;
        require(!waits || task.options.cpus > static_cast<int>(worker.cpus()) ||
                    !world_.drivers[task.driver].undisturbed_since(long_ago),
                "a CPU idles while a task waits");
      }
    }
  }

  World world_;
  Timeline& time_;
  std::uint32_t most_cpus_ = 1;
  bool with_data_ = false;
  std::uint32_t gpus_ = 0;
  std::uint32_t variants_ = 0;
};

}  // namespace

std::uint64_t run_scenario(std::uint64_t seed) {
  Scenario scenario(seed);
  scenario.run();
  return scenario.trace();
}

}  // namespace callsign::simulation
