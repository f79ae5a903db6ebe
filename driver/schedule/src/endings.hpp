// How a task fails, or is tried again.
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

/// These three are for a task that no worker is running any longer.
void fail(Tables& tables, TaskRef task, ErrorKind kind, const std::string& message);
void requeue(Tables& tables, TaskRef task);
void retry_or_fail(Tables& tables, TaskRef task, ErrorKind kind, const std::string& message);

}  // namespace callsign::driver::schedule
