// A folder's files as one value: a dict whose only key, "callsign.folder", holds a u8 tensor for
// each file, by its relative path. That is how a program's checkpoint travels and is stored.
#pragma once

#include <callsign/value.hpp>

#include <filesystem>
#include <map>

namespace callsign::files {

/// The size and the time of change of each file, by its relative path.
using Listing = std::map<std::string, std::pair<std::uintmax_t, std::filesystem::file_time_type>>;

/// Throws LimitExceeded.
Listing list_folder(const std::filesystem::path& folder);
/// Throws BadFile if a file has gone.
Value pack_folder(const std::filesystem::path& folder, const Listing& listing);

bool is_packed_folder(const Value& value);
/// Writes plain files, and only inside `folder`. Throws BadFile.
void unpack_folder(const Value& packed, const std::filesystem::path& folder);

}  // namespace callsign::files
