// A gang's attempt: it reserves a place for each rank, commits them once all are held, launches the
// ranks, and ends as one. If a place is lost before the launch, it gives them all up and starts
// over.
//
// The ranks' events only note what has happened, and wake the gang. `advance_gang` acts on it.
#pragma once

#include "tables.hpp"

namespace callsign::driver::schedule {

/// For the first of a queue of gangs, with a worker for each rank.
void reserve_gang(Tables& tables, TaskRef task, const std::vector<Worker*>& places);
void advance_gang(Tables& tables, TaskRef task);
/// Returns false if it is not running.
bool suspend_gang(Tables& tables, Task& task);
/// Renews leases, and gives up places that others would beat. Call every bounds::tick.
void tick_gangs(Tables& tables);

/// Null unless the task is a rank, and its gang still wants it.
Task* gang_of(Tables& tables, const Task& rank);
/// These are for such a rank.
void on_rank_answer(Tables& tables, TaskRef rank, wire::Reserved&& reserved);
void on_rank_answer(Tables& tables, TaskRef rank, wire::Result&& result);
void on_rank_answer(Tables& tables, TaskRef rank, wire::Failure&& failure);
void on_rank_answer(Tables& tables, TaskRef rank, wire::Returned&& returned);
void on_rank_answer(Tables& tables, TaskRef rank, wire::Lingering&& lingering);

}  // namespace callsign::driver::schedule
