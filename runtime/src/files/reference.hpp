// Ways into files that the command needs, beside the public ones.
#pragma once

#include <callsign/value.hpp>

#include <filesystem>
#include <string_view>

namespace callsign::files {

/// Loads what "file" or "file:key" names, relative to `base`. Throws BadFile.
Value load_reference(std::string_view reference, const std::filesystem::path& base);

/// A file's value, read no further than its headers. Its tensors have no elements to read.
Value load_outline(const std::filesystem::path& path);

/// Throws BadFile if `save` could not write there, whatever the value.
void check_can_save(const std::filesystem::path& path);

}  // namespace callsign::files
