#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

namespace callsign::worker {

/// Contents, by real path.
using PythonFiles = std::map<std::string, std::string>;

/// The real paths of the files with this ending in and below the folders, the nearest first, up to
/// the bounds. Folders that can't be packages, and environments of installed ones, are left out.
std::vector<std::filesystem::path> find_nearby_files(
    const std::vector<std::filesystem::path>& folders, const char* ending);

/// Reads the .py files that `find_nearby_files` gives, up to the bound on their bytes.
PythonFiles read_python_files(const std::vector<std::filesystem::path>& folders);

/// Patterns, as for fnmatch, of the names of the Python files that this source seems to write: it
/// spells them out, and writes something. Such files are output, which must come from the disk.
std::vector<std::string> generated_names(const std::string& source);

}  // namespace callsign::worker
