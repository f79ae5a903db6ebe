#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

namespace callsign::worker {

/// Contents, by real path.
using PythonFiles = std::map<std::string, std::string>;

/// The .py files that could be imported from these folders, the nearest first, up to the bounds.
/// Environments of installed packages are left out.
PythonFiles read_python_files(const std::vector<std::filesystem::path>& folders);

}  // namespace callsign::worker
