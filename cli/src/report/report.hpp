// The forms in which the command shows a study.
#pragma once

#include <callsign/study.hpp>

namespace callsign::cli {

/// Prints a table, the best trial and the first failures to standard output.
void print_summary(const Study& study);
std::vector<std::uint64_t> numbers_of(const std::vector<Trial>& trials);
std::string study_as_json(const Study& study);
/// Text that a spreadsheet would take for a formula gets an apostrophe in front.
std::string study_as_csv(const Study& study);
/// What pages/study.js draws. Throws BadFile.
Dict plots_of(const std::filesystem::path& directory);
/// Returns a self-contained HTML page.
std::string study_as_html(const std::filesystem::path& directory);

}  // namespace callsign::cli
