#pragma once

#include <callsign/files.hpp>

namespace callsign::files {

Matched match_structure(const Value& found, const Value& like);

/// "params/w: expected f32[3], found f32[4]".
std::string describe(const Difference& difference);

}  // namespace callsign::files
