#pragma once

#include <callsign/value.hpp>

#include <filesystem>
#include <string_view>

namespace callsign::files {

/// Loads what "file" or "file:key" names, relative to `base`. Throws BadFile.
Value load_reference(std::string_view reference, const std::filesystem::path& base);

}  // namespace callsign::files
