// The shared libraries that a module links, and which of them are part of its build.
#pragma once

#include "link/compiler_settings.hpp"

namespace callsign::worker {

/// Whether `library` is the user's own rather than installed software. `folder` holds the module.
bool is_own_library(const std::filesystem::path& library, const std::filesystem::path& folder);

/// Lists the libraries that `file` links, directly or not, in load order, and reads the contents of
/// the user's own. Leaves out any that can't be found. Runs none of their code.
std::vector<SharedLibrary> read_shared_libraries(const std::string& file,
                                                 const std::filesystem::path& folder);

}  // namespace callsign::worker
