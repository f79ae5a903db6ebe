// How a call is run. Drivers and nested tasks both use this.
#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <string>

namespace callsign {

using Seconds = std::chrono::duration<double>;

/// An unset option keeps its earlier value, or the default that the function's author gave it.
struct CallOptions {
  /// CPUs reserved for the task; by default 1. Also the thread count of its `parallel_for`. An
  /// actor may also hold 0, or a fraction of one.
  std::optional<double> cpus{};
  /// Further attempts after a crash or a lost worker; by default 3. With 0, at most one run.
  std::optional<int> retries{};
  /// Whether a task that throws is retried too; by default it isn't.
  std::optional<bool> retry_exceptions{};
  /// The time limit from `submit` to the result, including queueing and retries.
  std::optional<Seconds> timeout{};
  /// The time limit for each attempt, from its start.
  std::optional<Seconds> run_timeout{};
  /// Memory reserved for the task. It also limits the private memory that the task may add to its
  /// process and children. 0 means no reservation and no limit.
  std::optional<std::uint64_t> memory_bytes{};
  /// A whole number of GPUs, or a fraction of one; by default 0. The task sees no other GPUs.
  std::optional<double> gpus{};
  /// Amounts of the custom resources that workers declare with --resource.
  std::map<std::string, double> resources{};
  /// How many times an actor is restarted after it dies; by default 0.
  std::optional<int> restarts{};
  /// How long a cancelled, timed-out or pruned task has to stop before it is killed; default 30 s.
  std::optional<Seconds> grace{};
  /// Higher leaves the driver first; by default 0, or that of the task that makes the call.
  std::optional<int> priority{};
  /// Whether the task gets a new process, which runs nothing else.
  std::optional<bool> fresh_process{};
  /// Runs the call as a gang of this many processes, which start together or not at all. Each gets
  /// the CPUs and resources above. 0, the default, is an ordinary call.
  std::optional<int> ranks{};
  /// How many copies of an actor share its calls; by default 1.
  std::optional<int> replicas{};
  /// Whether a call whose code and arguments are unchanged returns the result that was stored for
  /// it, and runs nothing; by default it doesn't.
  std::optional<bool> cache{};
};

namespace detail {

/// Calls `visit` with the name and the member pointer of each option that is a std::optional.
template <class Visit>
void for_each_option(const Visit& visit) {
  visit("cpus", &CallOptions::cpus);
  visit("retries", &CallOptions::retries);
  visit("retry_exceptions", &CallOptions::retry_exceptions);
  visit("timeout", &CallOptions::timeout);
  visit("run_timeout", &CallOptions::run_timeout);
  visit("memory_bytes", &CallOptions::memory_bytes);
  visit("gpus", &CallOptions::gpus);
  visit("restarts", &CallOptions::restarts);
  visit("grace", &CallOptions::grace);
  visit("priority", &CallOptions::priority);
  visit("fresh_process", &CallOptions::fresh_process);
  visit("ranks", &CallOptions::ranks);
  visit("replicas", &CallOptions::replicas);
  visit("cache", &CallOptions::cache);
}

/// Sets the options that `changes` gives, and leaves the rest. It checks nothing.
inline void merge_options(CallOptions& options, const CallOptions& changes) {
  for_each_option([&](const char* /*name*/, auto member) {
    if (changes.*member) {
      options.*member = changes.*member;
    }
  });
  for (const auto& [name, amount] : changes.resources) {
    options.resources[name] = amount;
  }
}

}  // namespace detail
}  // namespace callsign
