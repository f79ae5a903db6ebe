// How tasks that wait at a busy worker are taken back.
#pragma once

#include "tables.hpp"

namespace callsign::driver::schedule {

/// Asks for the task back. Its worker answers Returned, or RecallRefused if it has started.
void recall(Tables& tables, Task& task);

/// Recalls tasks while a CPU is free elsewhere. A quick look, after each event, tries only a few
/// workers. A thorough one, on a tick, goes on for as long as it finds tasks to move, and trusts
/// neither the estimates nor that earlier recalls will be answered.
void rebalance(Tables& tables, bool is_thorough);

}  // namespace callsign::driver::schedule
