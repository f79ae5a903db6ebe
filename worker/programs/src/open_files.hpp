#pragma once

#include <sys/types.h>

#include <filesystem>
#include <map>
#include <string>

namespace callsign::worker {

/// The files below `folder` that a process or its descendants have open for writing, by relative
/// path, each with whether they only append to it.
std::map<std::string, bool> files_being_written(pid_t root, const std::filesystem::path& folder);

}  // namespace callsign::worker
