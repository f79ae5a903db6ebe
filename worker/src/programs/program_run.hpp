#pragma once

#include "programs/kept_python.hpp"
#include "programs/metric_lines.hpp"
#include "programs/program.hpp"

namespace callsign::worker {

/// One attempt of a program, with its reports, checkpoints and signals. Throws as Functions::call.
Value run_program(const Program& program, const MetricLines& lines, const KeptPython& python,
                  const List& arguments, TaskContext& task);

}  // namespace callsign::worker
