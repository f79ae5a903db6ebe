// A folder as one value: a dict whose key "callsign.folder" has an entry for each relative path.
// That is a file's time in nanoseconds and its u8 tensor, a link's target, or none for a folder.
// A study gives a program's checkpoint in this form.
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

/// By relative path. A link that could lead out of the folder counts as the file that it names.
using Listing = std::map<std::string, Listed>;

/// Throws LimitExceeded.
Listing list_folder(const std::filesystem::path& folder);

bool is_packed_folder(const Value& value);
/// Writes nothing executable, and only inside `folder`. Throws BadFile.
void unpack_folder(const Value& packed, const std::filesystem::path& folder);

}  // namespace callsign::files
