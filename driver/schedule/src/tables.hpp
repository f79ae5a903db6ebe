#pragma once

#include "dependencies.hpp"
#include "placement.hpp"
#include "schedule/scheduler.hpp"

namespace callsign::driver::schedule {

/// All of a Scheduler's state. The functions of sending.hpp, answers.hpp, endings.hpp and
/// rebalancing.hpp act on it, and keep none of their own.
struct Tables {
  /// The name under which a task's result is stored.
  wire::ObjectName result_name_of(const Task& task) const {
    return {identity, static_cast<std::uint64_t>(task.request.id)};
  }

  Scheduler::Effects& effects;
  Tracer* tracer;
  std::uint64_t identity;
  WorkerTable workers;
  Time now{};
  Objects objects{effects};
  ReadyQueues queues{workers};
  KernelLocations kernels{};
  ActorTable actors{};
  TaskTable tasks{workers, queues, actors, tracer, now};
  Dependencies dependencies{tasks, objects};
  Placement placement{workers, kernels, objects};
};

}  // namespace callsign::driver::schedule
