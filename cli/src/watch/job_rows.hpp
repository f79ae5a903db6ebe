#pragma once

#include "terminal/table.hpp"

#include <callsign/value.hpp>

namespace callsign::cli {

/// Formats jobs' statuses as rows for the terminal and the dashboard. The first is the header.
std::vector<Row> job_rows(const std::vector<Dict>& statuses);

}  // namespace callsign::cli
