// Text files as people save them.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace callsign {

inline constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";

/// The file's text in UTF-8, with no byte order mark. `encoding` is the value of --encoding, which
/// iconv must know; empty means UTF-8. Files that the flag doesn't apply to leave it out, and must
/// be UTF-8. Throws BadFile.
std::string read_text_file(const std::filesystem::path& path, std::size_t max_bytes,
                           const std::optional<std::string>& encoding = std::nullopt);

/// Turns CRLF and CR into LF.
std::string with_line_feeds(std::string_view text);

}  // namespace callsign
