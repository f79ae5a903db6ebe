// How a job moves between its queue and an executor, and how it ends.
#pragma once

#include "tables.hpp"

namespace callsign::worker::dispatch {

/// Returns false if the job stays in its queue.
bool assign(Tables& tables, Jobs::iterator job, Executor& executor);
/// Makes sure that a job is in its queue. Returns false if it has started or is being stopped.
bool take_back(Tables& tables, Jobs::iterator job);
/// Takes back all but the executor's first `keep` jobs, as far as it can. Returns how many it took.
std::size_t take_back_newest(Tables& tables, Executor& executor, std::size_t keep);
/// Flags a running job as cancelled. It is killed if it still runs after `grace`.
void stop(Tables& tables, Job& job, ErrorKind kind, const std::string& reason, Duration grace);
/// Answers a job that has not started as cancelled, or else stops it.
void cancel_job(Tables& tables, Jobs::iterator job, Duration grace);

/// Forgets a job, and gives its driver the one answer that it is owed.
void finish(Tables& tables, Jobs::iterator job, wire::Message&& answer);
void forget(Tables& tables, Jobs::iterator job);
/// Answers that the queue's jobs were not started.
void return_all(Tables& tables, Jobs& queue);
inline constexpr const char* no_longer_loads =
    "cannot run: its build, which a reload has replaced, no longer loads";
/// `what` completes "FUNCTION on HOST ...".
wire::Failure failure(const Tables& tables, const Job& job, ErrorKind kind,
                      const std::string& what);

}  // namespace callsign::worker::dispatch
