#pragma once

#include "dependencies.hpp"
#include "placement.hpp"
#include "schedule/scheduler.hpp"

namespace callsign::driver::schedule {

/// All of a Scheduler's state. The functions in this folder's other headers act on it, and keep
/// none of their own.
struct Tables {
  /// The name under which a task's result is stored.
  wire::ObjectName result_name_of(const Task& task) const {
    return {identity, static_cast<std::uint64_t>(task.request.id)};
  }

  Scheduler::Effects& effects;
  Tracer* tracer;
  std::uint64_t identity;
  WorkerTable workers;
  /// If it is null, no call is cached.
  ResultCache* cache;
  Time now{};
  Objects objects{effects};
  ReadyQueues queues{workers};
  KernelLocations kernels{};
  ActorTable actors{};
  TaskTable tasks{workers, queues, actors, tracer, now};
  Dependencies dependencies{tasks, objects};
  Placement placement{workers, kernels, objects};
  /// The gangs that have been placed. Some may have ended since.
  std::set<wire::TaskId> gangs{};
};

}  // namespace callsign::driver::schedule
