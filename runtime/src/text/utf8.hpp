#pragma once

#include <string>
#include <string_view>

namespace callsign {

bool is_utf8(std::string_view text);

/// Replaces each byte that is not part of a UTF-8 character with U+FFFD.
std::string mend_utf8(std::string_view text);

}  // namespace callsign
