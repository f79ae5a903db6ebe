// A run is a task that stands for several rows of a map. It is cut to length as it is sent, and its
// worker shortens it further. Whatever concerns one row comes only once the task is down to that
// row, so retries, checkpoints and children need not know of runs.
#pragma once

#include "tables.hpp"

namespace callsign::driver::schedule {

/// Leaves a queued task with the rows that one call should have, and queues the rest behind it.
void cut_run(Tables& tables, Task& task);

/// Throws BadMessage if the task doesn't have such rows.
void on_answer(Tables& tables, TaskRef task, wire::RunProgress&& progress);

}  // namespace callsign::driver::schedule
