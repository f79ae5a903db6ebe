// Packs a folder into one value, which is how a study returns a program's checkpoint. The value is
// a dict whose key "callsign.folder" maps each relative path to (modification time in ns, u8
// tensor) for a file, to the target for a symlink, or to none for a folder.
#pragma once

#include <callsign/value.hpp>

#include <filesystem>
#include <map>

namespace callsign::files {

inline constexpr const char* folder_key = "callsign.folder";

struct Listed {
  std::filesystem::file_type type;
  std::uintmax_t size = 0;
  std::filesystem::file_time_type time{};
  std::string target{};

  friend bool operator==(const Listed&, const Listed&) = default;
};

/// Keyed by relative path. A symlink that could leave the folder is listed as its target file.
using Listing = std::map<std::string, Listed>;

/// Throws LimitExceeded.
Listing list_folder(const std::filesystem::path& folder);

bool is_packed_folder(const Value& value);
/// Writes nothing executable, and only inside `folder`. Throws BadFile.
void unpack_folder(const Value& packed, const std::filesystem::path& folder);

}  // namespace callsign::files
