// Where a sweep keeps its study if it is given no directory.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace callsign::driver {

/// Makes an empty directory, named by the time and the function. Throws BadFile.
std::filesystem::path make_home_study(const std::string& function);
/// Returns the studies, oldest first.
std::vector<std::filesystem::path> list_home_studies();
/// Returns false, and removes nothing, if a sweep is writing to the study.
bool remove_home_study(const std::filesystem::path& directory);

}  // namespace callsign::driver
