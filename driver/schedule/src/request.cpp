#include "schedule/request.hpp"

#include "bounds.hpp"

#include <algorithm>

namespace callsign::driver {

void override_options(CallOptions& options, const CallOptions& changes) {
  if (changes.cpus.value_or(1) < 1 || changes.retries.value_or(0) < 0 ||
      changes.restarts.value_or(0) < 0) {
    throw BadOption("cpus must be at least 1, and retries and restarts at least 0");
  }
  if (!(changes.timeout.value_or(Seconds(1)) > Seconds(0)) ||
      !(changes.run_timeout.value_or(Seconds(1)) > Seconds(0))) {
    throw BadOption("a timeout must be longer than 0 s; leave it out for none");
  }
  if (!(changes.grace.value_or(Seconds(0)) >= Seconds(0))) {
    throw BadOption("grace must be at least 0 s");
  }
  const auto take = [&](auto member) {
    if (changes.*member) {
      options.*member = changes.*member;
    }
  };
  take(&CallOptions::cpus);
  take(&CallOptions::retries);
  take(&CallOptions::retry_exceptions);
  take(&CallOptions::timeout);
  take(&CallOptions::run_timeout);
  take(&CallOptions::memory_bytes);
  take(&CallOptions::gpus);
  take(&CallOptions::restarts);
  take(&CallOptions::grace);
  for (const auto& [name, amount] : changes.resources) {
    options.resources[name] = amount;
  }
  // So that a wrong amount is refused here.
  TaskOptions::from(options, {});
}

TaskOptions TaskOptions::from(const CallOptions& given, const PinnedFunction& function) {
  const FunctionDefaults& authors = function.defaults;
  TaskOptions options;
  options.cpus = given.cpus.value_or(authors.cpus.value_or(options.cpus));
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
  } else if (function.role == Role::method) {
    options.cpus = 0;
    options.resources.clear();
  }
  // A retry would come after later calls of the actor.
  options.retry_exceptions = options.retry_exceptions && function.role == Role::function;
  return options;
}

Seconds worker_wait_of(const DriverOptions& options) {
  return options.wait_for_worker.value_or(bounds::wait_for_worker);
}

}  // namespace callsign::driver
