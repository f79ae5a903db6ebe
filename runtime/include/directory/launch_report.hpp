// The one message that a new worker sends to whatever launched it.
#pragma once

#include "directory/cluster_directory.hpp"

#include <string>

namespace callsign {

/// The descriptor on which a new worker inherits the launcher's socket.
inline constexpr int launcher_descriptor = 3;
/// A launcher on the worker's own host passes a script's arguments as this open file.
inline constexpr int arguments_descriptor = 4;

/// Over SSH, the report is a line of standard output with this prefix. The launcher then sends a
/// line to keep the worker, or hangs up to stop it.
inline constexpr std::string_view report_mark = "callsign-report ";

std::string report_started(const WorkerRecord& record);
std::string report_failed(ErrorKind kind, const std::string& message);

/// Returns the record of a worker that started, or throws the error of one that didn't.
WorkerRecord read_launch_report(const std::string& report);

}  // namespace callsign
