// Nested tasks: what the scheduler does with a running task's requests, and what it tells that
// task.
#pragma once

#include "tables.hpp"

namespace callsign::driver::schedule {

/// `holder` is the task that asks, or for a method its actor. A bad request fails it.
void on_answer(Tables& tables, TaskRef holder, wire::Request&& request);
/// Answers the requests for stored values that have reached the task's worker.
void serve_fetches(Tables& tables, Task& holder);

}  // namespace callsign::driver::schedule
