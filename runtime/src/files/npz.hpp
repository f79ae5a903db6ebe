// NumPy's .npz format: a ZIP archive of .npy files.
#pragma once

#include <callsign/value.hpp>

#include <filesystem>
#include <optional>
#include <string>

namespace callsign::files {

/// Reads every array, or just the one named. Throws BadFile.
Dict read_npz(const std::filesystem::path& path, const std::optional<std::string>& only);

}  // namespace callsign::files
