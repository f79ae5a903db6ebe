#include "schedule/request.hpp"

#include "bounds.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace callsign::driver {

void override_options(CallOptions& options, const CallOptions& changes) {
  const double cpus = changes.cpus.value_or(1);
  const bool is_share = cpus >= 1.0 / whole_unit && cpus < 1;
  if (!is_share && !(cpus >= 0 && cpus <= INT32_MAX && cpus == std::floor(cpus))) {
    throw BadOption(
        fmt::format("cpus must be a whole number, or a share of one for an actor, not {}", cpus));
  }
  if (changes.retries.value_or(0) < 0 || changes.restarts.value_or(0) < 0) {
    throw BadOption("retries and restarts must be at least 0");
  }
  if (const int ranks = changes.ranks.value_or(0), replicas = changes.replicas.value_or(1);
      ranks < 0 || ranks > bounds::max_ranks || replicas < 1 || replicas > bounds::max_replicas) {
    throw BadOption(fmt::format("ranks must be from 0 to {}, and replicas from 1 to {}",
                                bounds::max_ranks, bounds::max_replicas));
  }
  if (!(changes.timeout.value_or(Seconds(1)) > Seconds(0)) ||
      !(changes.run_timeout.value_or(Seconds(1)) > Seconds(0))) {
    throw BadOption("a timeout must be longer than 0 s; leave it out for none");
  }
  if (!(changes.grace.value_or(Seconds(0)) >= Seconds(0))) {
    throw BadOption("grace must be at least 0 s");
  }
  detail::merge_options(options, changes);
  // So that a wrong amount is refused here.
  Resources resources;
  set_amounts(resources, options.memory_bytes, options.gpus, options.resources);
}

TaskOptions TaskOptions::from(const CallOptions& given, const PinnedFunction& function) {
  const FunctionDefaults& authors = function.defaults;
  TaskOptions options;
  const double cpus = given.cpus.value_or(authors.cpus.value_or(options.cpus));
  options.cpus = static_cast<int>(cpus);
  options.priority = given.priority;
  options.fresh_process = given.fresh_process.value_or(false) && function.role != Role::method;
  options.ranks = given.ranks.value_or(0);
  if (function.role == Role::function && cpus < 1) {
    throw BadOption(fmt::format("{} is not an actor, so its cpus must be at least 1, not {}",
                                function.signature.name, cpus));
  }
  if (options.ranks > 0 && (function.role != Role::function || function.signature.yields())) {
    throw BadOption(function.signature.name +
                    " can't have ranks: a gang runs a function, not an actor or a stream");
  }
  options.cache = given.cache.value_or(authors.cache) && function.role != Role::method;
  if (options.cache && (function.role != Role::function || function.signature.yields())) {
    throw BadOption(function.signature.name +
                    " can't be cached: only a function's result can, not an actor or a stream");
  }
  if (options.cache && function.result_keys.code.empty()) {
    throw BadOption(function.signature.name +
                    " can't be cached: it is a program, and what that loads is not known");
  }
  options.retries = given.retries.value_or(authors.retries.value_or(options.retries));
  options.retry_exceptions = given.retry_exceptions.value_or(false);
  options.timeout = given.timeout ? given.timeout : authors.timeout;
  options.run_timeout = given.run_timeout;
  if (given.grace) {
    options.grace = std::chrono::ceil<std::chrono::milliseconds>(to_duration(*given.grace));
  }
  options.resources = authors.resources;
  set_amounts(options.resources, given.memory_bytes, given.gpus, given.resources);
  if (function.role == Role::constructor) {
    // Its call lasts as long as the actor does. The times and retries are for the methods.
    options.retries = given.restarts.value_or(authors.retries.value_or(0));
    options.timeout = options.run_timeout = std::nullopt;
    // Round down, so that six actors with a sixth each fit on one CPU.
    options.cpu_share = cpus < 1 ? static_cast<std::uint32_t>(cpus * whole_unit + 1e-6) : 0;
    options.cpu_share = std::min(options.cpu_share, whole_unit - 1);
    options.replicas = given.replicas.value_or(1);
  } else if (function.role == Role::method) {
    options.cpus = 0;
    options.resources.clear();
  }
  // A retry would come after later calls of the actor.
  options.retry_exceptions = options.retry_exceptions && function.role == Role::function;
  return options;
}

void TaskRequest::add_input(ResultSlot input, wire::References::Found::As as,
                            wire::TaskId builder) {
  using As = wire::References::Found::As;
  if (as != As::value) {
    handles.push_back({static_cast<std::uint32_t>(inputs.size()), input,
                       as == As::actor ? builder : wire::TaskId{}});
  }
  if (as == As::actor) {
    // A task waits for a reference to be made, but an actor's slot is pending for all its life.
    input = std::make_shared<Outcome>();
    input->phase = Outcome::Phase::small;
  }
  inputs.push_back(std::move(input));
}

Seconds worker_wait_of(const DriverOptions& options) {
  return options.wait_for_worker.value_or(bounds::wait_for_worker);
}

}  // namespace callsign::driver
