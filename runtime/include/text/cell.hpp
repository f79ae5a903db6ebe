// Formats values and users' text for a terminal.
#pragma once

#include <callsign/value.hpp>

#include <string>

namespace callsign {

/// Formats a value as a short table cell.
std::string cell(const Value& value);

/// Replaces control characters, which a terminal would act on. Line breaks and tabs stay.
std::string printable(std::string text);

}  // namespace callsign
