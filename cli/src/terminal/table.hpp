#pragma once

#include <callsign/value.hpp>

#include <string>
#include <vector>

namespace callsign::cli {

using Row = std::vector<std::string>;

/// Prints aligned columns to standard output. The first row is the header.
void print_table(const std::vector<Row>& rows);

/// A value as one short cell.
std::string cell(const Value& value);

/// Prints a line to standard output, and throws if that fails.
void print_line(const std::string& line);
/// Prints a line to standard error.
void say(const std::string& line);

/// Replaces the control characters that would steer a terminal. Line breaks and tabs stay.
std::string harmless(std::string text);

}  // namespace callsign::cli
