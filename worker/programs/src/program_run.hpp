#pragma once

#include "kept_python.hpp"
#include "metric_lines.hpp"
#include "programs/program.hpp"

namespace callsign::worker {

/// Runs one attempt of a program (reports, checkpoints, signals). Throws like Functions::call.
Value run_program(const Program& program, const MetricLines& lines, const KeptPython& python,
                  const List& arguments, TaskContext& task);

}  // namespace callsign::worker
