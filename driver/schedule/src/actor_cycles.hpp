// Actors that hold each other's handles, or wait for each other's calls.
#pragma once

#include "tables.hpp"

namespace callsign::driver::schedule {

/// For a driver that is closing: once nothing runs, releases the actors that no unfinished task can
/// reach, even if they hold each other's handles.
void release_idle_cycles(Tables& tables);

/// Tells the user of an actor whose method waits for a call that is queued behind that method. It
/// is not failed, since the method may only be asking whether the call is done.
void report_waits_for_own_calls(Tables& tables);

}  // namespace callsign::driver::schedule
