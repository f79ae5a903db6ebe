// The ranks of gangs. Each first holds a place, and starts only when its driver has them all. An
// older gang goes before a younger one at every worker, so two can't each hold half.
#pragma once

#include "tables.hpp"

namespace callsign::worker::dispatch {

/// Whether a rank that waits for its place must let an older gang's go first.
bool is_outranked(const Tables& tables, const Job& rank);
/// Whether a job would fit if every task ended. Nothing is set aside for one that wouldn't, since
/// the places that are held stay so until their gang has the rest.
bool fits_in_time(const Tables& tables, const Job& job);
void hold_place(Tables& tables, Jobs::iterator rank, const ExecutorResources& allotted);
/// These two throw BadMessage if the rank is not in the phase for it.
void take_step(Tables& tables, Jobs::iterator rank, wire::GangStep::Step step);
void launch(Job& rank, wire::Call&& call);

/// Returns the places that older gangs wait for, and starts the ranks that have been launched.
void serve_ranks(Tables& tables);
/// Returns the places whose leases have ended. Call every bounds::tick.
void expire_places(Tables& tables);

}  // namespace callsign::worker::dispatch
