// What the scheduler does with each message of a worker's about a task's present attempt. Each
// throws BadMessage if the worker breaks the protocol.
#pragma once

#include "tables.hpp"

namespace callsign::driver::schedule {

void on_answer(Tables& tables, TaskRef task, wire::Result&& result);
void on_answer(Tables& tables, TaskRef task, wire::Failure&& failure);
void on_answer(Tables& tables, TaskRef task, wire::Returned&& returned);
void on_answer(Tables& tables, TaskRef task, wire::RecallRefused&& refused);
void on_answer(Tables& tables, TaskRef task, wire::Lingering&& lingering);
void on_answer(Tables& tables, TaskRef task, wire::Checkpoint&& checkpoint);
void on_answer(Tables& tables, TaskRef task, wire::Metrics&& metrics);
void on_answer(Tables& tables, TaskRef task, wire::Output&& output);
void on_answer(Tables& tables, TaskRef task, wire::Timing&& timing);
void on_answer(Tables& tables, TaskRef task, wire::Item&& item);
void on_answer(Tables& tables, TaskRef task, wire::Started&& started);
void on_answer(Tables& tables, TaskRef task, wire::Prepared&& prepared);

}  // namespace callsign::driver::schedule
