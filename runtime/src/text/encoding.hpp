// Text files as people save them.
#pragma once

#include <filesystem>
#include <string>

namespace callsign {

inline constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";

/// The file's text in UTF-8, with no byte order mark. Reads UTF-8, UTF-16 and UTF-32, and takes
/// what is none of those for Windows-1252. Throws BadFile.
std::string read_text_file(const std::filesystem::path& path, std::size_t max_bytes);

/// Turns CRLF and CR into LF.
std::string with_line_feeds(std::string_view text);

}  // namespace callsign
