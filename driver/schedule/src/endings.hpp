// How a task succeeds, fails, or is tried again.
#pragma once

#include "tables.hpp"

namespace callsign::driver::schedule {

/// The one place that says which errors another attempt might avoid.
bool worth_retrying(ErrorKind kind, const TaskOptions& options);

/// Fails its future, and leaves the task where it is. Returns false if it was settled before.
bool settle_as_failed(Tables& tables, Task& task, ErrorKind kind, const std::string& message,
                      std::shared_ptr<const Cause> first_cause = nullptr);
/// Fails a task wherever it is. One that a worker has stays in the table until the worker answers.
void give_up(Tables& tables, TaskRef task, ErrorKind kind, const std::string& message,
             std::shared_ptr<const Cause> first_cause = nullptr);

/// Settles and erases a task that has a result. `worker` has it, if it is stored.
void succeed(Tables& tables, TaskRef task, WorkerId worker,
             const std::shared_ptr<const std::string>& worker_id, wire::Result&& result);
/// Parks a task whose result is, or will be, in another slot. `finish_forwarding` ends it.
void park_with_result(Tables& tables, TaskRef task, ResultSlot slot, wire::Result&& result,
                      std::shared_ptr<const std::string> worker);
/// For a task that has returned a future: parks it, and then ends it as that future ends.
void start_forwarding(Tables& tables, TaskRef task, wire::Result&& result);
void finish_forwarding(Tables& tables, TaskRef task);

/// These three are for a task that no worker is running any longer.
void fail(Tables& tables, TaskRef task, ErrorKind kind, const std::string& message);
void requeue(Tables& tables, TaskRef task);
void retry_or_fail(Tables& tables, TaskRef task, ErrorKind kind, const std::string& message);

}  // namespace callsign::driver::schedule
