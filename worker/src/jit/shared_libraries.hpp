// The shared libraries that a module links, and which of them are part of its build.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace callsign::worker {

struct SharedLibrary {
  /// What the file that links it asks the dynamic loader for.
  std::string name;
  std::string path;
  /// Empty for installed software, which is loaded from the disk.
  std::string contents{};
};

/// Whether it is the user's own work, as against installed software. `folder` holds their module.
bool is_own_library(const std::filesystem::path& library, const std::filesystem::path& folder);

/// All that `file` links, directly or not, in the order of loading, with the contents of the user's
/// own. A library that can't be found is left out. Runs none of them.
std::vector<SharedLibrary> read_shared_libraries(const std::string& file,
                                                 const std::filesystem::path& folder);

}  // namespace callsign::worker
