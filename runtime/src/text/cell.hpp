// Values and users' text, fit to show on a terminal.
#pragma once

#include <callsign/value.hpp>

#include <string>

namespace callsign {

/// A value as one short cell.
std::string cell(const Value& value);

/// Replaces the control characters that would steer a terminal. Line breaks and tabs stay.
std::string harmless(std::string text);

}  // namespace callsign
