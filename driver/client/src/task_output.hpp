#pragma once

#include "output_limit.hpp"
#include "output_log.hpp"
#include "schedule/request.hpp"
#include "text_writer.hpp"

#include <map>

namespace callsign::driver {

/// Shows tasks' output on standard error. Output over the rate limit goes to a log file.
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
  /// Whether any line has been left out so far.
  bool leaves_lines_out_ = false;
  bool was_reader_behind_ = false;
  std::map<WorkerId, OutputLimit> limits_;
  TextWriter writer_;
  OutputLog log_;
};

}  // namespace callsign::driver
