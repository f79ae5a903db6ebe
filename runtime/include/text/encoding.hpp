// Reads text files in various encodings and with any line endings.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace callsign {

inline constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";

/// Returns the file's text in UTF-8, without a byte order mark. `encoding` is the value of
/// --encoding: a name that iconv knows, or empty for UTF-8. Omit it for a file that the flag
/// doesn't apply to, which must then be UTF-8. Throws BadFile.
std::string read_text_file(const std::filesystem::path& path, std::size_t max_bytes,
                           const std::optional<std::string>& encoding = std::nullopt);

/// Turns CRLF and CR into LF.
std::string with_line_feeds(std::string_view text);

}  // namespace callsign
