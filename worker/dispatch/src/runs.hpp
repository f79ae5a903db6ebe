// A run is a job for several rows of a map. It shrinks as its rows end or are handed back, and
// whatever concerns one row is dealt with only once the job is down to that row.
#pragma once

#include "tables.hpp"

namespace callsign::worker::dispatch {

/// For a call with rows that is about to be queued. Throws BadMessage if it can't be a run.
void accept_run(Tables& tables, const Driver& driver, const Function& function, wire::Call& call);

/// Passes on the results of the first rows. Throws BadMessage if the job hasn't that many to spare.
void rows_ended(Tables& tables, Job& job, const Report& report, wire::Payload&& results);

/// Hands back all but the row that the executor is at. Its reports so far must have been read, and
/// it must have stopped claiming rows.
void isolate_row(Tables& tables, Executor& executor);

/// Hands back the unclaimed rows of the runs that have taken too long. Returns whether any executor
/// still has a run.
bool shorten_slow_runs(Tables& tables);

}  // namespace callsign::worker::dispatch
