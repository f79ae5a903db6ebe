#pragma once

#include "cluster/text_writer.hpp"

namespace callsign::driver {

/// Shows on standard error what tasks have printed.
class TaskOutput {
 public:
  TaskOutput();

  void show(std::string lines);
  void finish() { writer_.finish(); }

 private:
  bool is_terminal_;
  bool is_behind_ = false;
  TextWriter writer_;
};

}  // namespace callsign::driver
