#pragma once

#include <callsign/value.hpp>

#include <filesystem>

namespace callsign {

/// Reads a `.npy` file as a tensor, or a `.npz` file as a dict of tensors. Throws BadFile.
Value load(const std::filesystem::path& path);

}  // namespace callsign
