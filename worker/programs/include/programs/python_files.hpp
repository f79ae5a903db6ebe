#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

namespace callsign::worker {

/// Maps each file's real path to its contents.
using PythonFiles = std::map<std::string, std::string>;

/// Returns the real paths of files with this extension in and below `folders`, nearest first, up to
/// the bounds. Skips folders that can't be packages, and virtual or conda environments.
std::vector<std::filesystem::path> find_nearby_files(
    const std::vector<std::filesystem::path>& folders, const char* ending);

/// Reads the .py files that `find_nearby_files` gives, up to the bound on their bytes.
PythonFiles read_python_files(const std::vector<std::filesystem::path>& folders);

/// Returns fnmatch patterns for the Python files that `source` seems to generate: it quotes their
/// names, and it writes something. Such files are output, so they must be read from disk.
std::vector<std::string> generated_names(const std::string& source);

}  // namespace callsign::worker
