#pragma once

#include "study/setting_node.hpp"

#include <filesystem>

namespace callsign::driver {

/// Unquoted numbers, true, false and null get their types; everything else is a str. Throws
/// BadFile, with the line.
SettingNode read_yaml(const std::filesystem::path& path, const std::string& encoding);

}  // namespace callsign::driver
