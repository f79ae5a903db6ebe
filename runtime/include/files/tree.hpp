// Stores any value as safetensors: tensors as they are, and the rest as JSON in the metadata.
#pragma once

#include "files/depth.hpp"
#include "files/safetensors.hpp"

#include <optional>

namespace callsign::files {

inline constexpr const char* format_key = "callsign.format";
inline constexpr const char* tree_key = "callsign.tree";
inline constexpr const char* checksum_key = "callsign.checksum";
/// A file gets the second only if it holds a tagged value, so that older releases read the others.
inline constexpr const char* first_format = "1";
inline constexpr const char* newest_format = "2";

/// XXH3-64, in hexadecimal.
std::string checksum_of(std::span<const std::byte> bytes);

/// The path of an entry inside the one at `parent`. The whole value's path is empty.
std::string child_path(const std::string& parent, const Key& key);

/// The result points into `value`. Throws NotData or LimitExceeded.
Safetensors flatten(const Value& value, bool with_checksums);

/// Rebuilds the value. A file from another program gives a dict of its tensors. Throws BadFile.
Value unflatten(const Safetensors& contents, const std::optional<std::string>& entry, Depth depth);

}  // namespace callsign::files
