#pragma once

#include "schedule/request.hpp"

namespace callsign::driver {

/// Follows tasks through a Scheduler. Between `enrolled` and `forgotten`, a task is `sent` and has
/// `left` any number of times, and is `timed` in between if it ran.
class Tracer {
 public:
  virtual ~Tracer() = default;

  virtual void enrolled(const TaskRequest& request) = 0;
  /// Its inputs set out for a worker.
  virtual void staged(wire::TaskId task) = 0;
  virtual void sent(const wire::Call& call, WorkerId worker, const std::string& worker_name) = 0;
  virtual void timed(const wire::Timing& timing) = 0;
  virtual void left(wire::TaskId task) = 0;
  virtual void forgotten(wire::TaskId task, bool was_waiting) = 0;
};

}  // namespace callsign::driver
