// What happens to a job while an executor runs it: its reports, its limits, and its executor's end.
#pragma once

#include "tables.hpp"

namespace callsign::worker::dispatch {

/// Throws BadMessage if the executor has no job to report on.
void on_report(Tables& tables, Executor& executor, const Report& report, wire::Payload&& payload);
/// `how` completes "its process ...".
void on_exit(Tables& tables, Executor& executor, const std::string& how);
/// Holds the executor's running job to its time and memory limits. Call every bounds::tick.
void supervise(Tables& tables, Executor& executor);

}  // namespace callsign::worker::dispatch
