#include "scheduler/request.hpp"

#include "bounds.hpp"

#include <algorithm>

namespace callsign::driver {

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

void tell(const DriverOptions& options, const std::string& text) {
  if (options.notice) {
    options.notice(text);
  } else {
    std::fprintf(stderr, "callsign: %s\n", text.c_str());
  }
}

Duration to_duration(Seconds seconds) {
  constexpr Seconds longest = std::chrono::years(50);
  return seconds > Seconds(0) ? std::chrono::ceil<Duration>(std::min(seconds, longest))
                              : Duration(0);
}

Seconds worker_wait_of(const DriverOptions& options) {
  return options.wait_for_worker.value_or(bounds::wait_for_worker);
}

}  // namespace callsign::driver
