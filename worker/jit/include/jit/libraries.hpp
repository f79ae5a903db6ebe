#pragma once

#include "jit/compile_flags.hpp"
#include "link/compiler_settings.hpp"

#include <functional>

namespace callsign::worker {

/// `find_in_system` returns the path at which the compiler finds a library's file, or nothing.
/// Throws BadFile.
Libraries resolve_libraries(const Words& flags,
                            const std::function<std::string(const std::string&)>& find_in_system);

/// Throws BadFile.
std::string digest_of_file(const std::filesystem::path& path);

}  // namespace callsign::worker
