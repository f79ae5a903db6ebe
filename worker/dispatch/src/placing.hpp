// How CPUs and executors are shared out among the queued jobs.
#pragma once

#include "tables.hpp"

namespace callsign::worker::dispatch {

/// Gives executors every job that can start, or can wait behind a short one.
void place_jobs(Tables& tables);

}  // namespace callsign::worker::dispatch
