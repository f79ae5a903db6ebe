#pragma once

#include <string>
#include <string_view>

namespace callsign {

bool is_utf8(std::string_view text);

/// Replaces each invalid sequence with U+FFFD.
std::string mend_utf8(std::string_view text);

}  // namespace callsign
