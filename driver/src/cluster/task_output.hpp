#pragma once

#include "cluster/output_limit.hpp"
#include "cluster/output_log.hpp"
#include "cluster/text_writer.hpp"
#include "scheduler/request.hpp"

#include <map>

namespace callsign::driver {

/// Shows on standard error what tasks have printed. What comes too fast for that goes to a log.
class TaskOutput {
 public:
  TaskOutput();

  void worker_joined(WorkerId worker, const std::string& host);
  void worker_lost(WorkerId worker);
  void printed(WorkerId worker, const wire::Printed& printed);
  void task_ended(WorkerId worker) {
    if (leaves_lines_out_) {
      show(limits_.at(worker).task_ended());
    }
  }
  /// Call every bounds::tick.
  void tick();
  void finish();

 private:
  bool is_reader_behind() const;
  void show(std::string text);

  bool is_terminal_;
  /// Once lines have been left out.
  bool leaves_lines_out_ = false;
  bool was_reader_behind_ = false;
  std::map<WorkerId, OutputLimit> limits_;
  TextWriter writer_;
  OutputLog log_;
};

}  // namespace callsign::driver
