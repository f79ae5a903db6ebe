// The two calls that each rank of a gang is sent.
#pragma once

#include "tables.hpp"

namespace callsign::driver::schedule {

/// Adds the gang's next rank, and asks the worker to hold a place for it.
void reserve_rank(Tables& tables, Task& gang_task, Worker& worker);
/// Sends every rank its arguments, and where the others are.
void launch_ranks(Tables& tables, Task& gang_task);

}  // namespace callsign::driver::schedule
