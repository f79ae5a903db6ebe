#pragma once

#include "text/cell.hpp"

#include <string>
#include <vector>

namespace callsign::cli {

using Row = std::vector<std::string>;

/// Prints aligned columns to standard output. The first row is the header.
void print_table(const std::vector<Row>& rows);

/// Prints a line to standard output, and throws if that fails.
void print_line(const std::string& line);
/// Prints a line to standard error.
void say(const std::string& line);

}  // namespace callsign::cli
