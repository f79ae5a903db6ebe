// Helpers that build messages for users.
#pragma once

#include "bounds.hpp"

#include <callsign/error.hpp>

#include <ctime>
#include <string>
#include <string_view>
#include <vector>

namespace callsign {

std::string join(const std::vector<std::string>& items, std::string_view separator = ", ");

/// "1 worker", "2 workers".
std::string counted(std::uint64_t count, std::string_view noun);

/// Counts insertions, deletions, substitutions and swaps of adjacent letters. Case is ignored.
std::size_t edit_distance(std::string_view a, std::string_view b);

/// "; did you mean a or b?", or nothing if no candidate is near `wrong`.
std::string suggestion(std::string_view wrong, const std::vector<std::string>& candidates);

/// Cuts out the middle of a text that is longer than `max_bytes`.
std::string abridge(std::string text, std::size_t max_bytes);

/// "BadFile: cannot read ...".
std::string describe(const Error& error);

/// Calls `visit` on each line, including its line break if it has one.
template <class Visit>
void for_each_line(std::string_view text, const Visit& visit) {
  while (!text.empty()) {
    const std::size_t size = std::min(text.find('\n'), text.size() - 1) + 1;
    visit(text.substr(0, size));
    text.remove_prefix(size);
  }
}

std::string mark_lines(std::string_view mark, std::string_view lines);

/// Replaces the output that was dropped beyond bounds::max_unwritten_log_bytes.
inline constexpr const char* dropped_output_line =
    "[output was dropped here: it came faster than it was read]\n";

std::string_view trim(std::string_view text);
std::string describe_bytes(std::uint64_t bytes);
std::string describe_duration(Duration duration);
/// "2026-12-25 13:05:09", in this host's zone.
std::string describe_time(std::time_t time);

}  // namespace callsign
