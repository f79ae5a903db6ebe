#pragma once

#include <callsign/files.hpp>

namespace callsign::files {

Matched match_structure(const Value& found, const Value& like);

/// Returns the value, or throws StructureMismatch with a line for each difference, such as
/// "params/w: expected f32[3], found f32[4]".
Value require_match(Matched matched, const std::string& subject);

}  // namespace callsign::files
