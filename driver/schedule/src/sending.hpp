// How a task gets from its submission to a worker.
#pragma once

#include "tables.hpp"

namespace callsign::driver::schedule {

/// Queues a task that has just been added, or has it wait for its inputs or its actor.
void admit(Tables& tables, TaskRef task);

/// Fills in what a call has of its task, apart from the function.
void describe_call(Tables& tables, Task& task, const Worker& worker, wire::Call& call);

/// Sends every task that can go now. It stops after passing `most_blocked` queues that must wait.
void send_ready_tasks(Tables& tables, std::size_t most_blocked);

/// Queues a task that has been admitted, or has it wait for its inputs or its actor.
void enqueue(Tables& tables, TaskRef task);

}  // namespace callsign::driver::schedule
