// Which files of a folder `--sync` sends.
#pragma once

#include "text/words.hpp"

#include <filesystem>
#include <map>
#include <optional>
#include <set>

namespace callsign::driver {

struct SourceFiles {
  /// `include` lists paths, relative to the folder, to send even though git ignores them. Throws
  /// BadFile, or LimitExceeded if there are too many files or bytes.
  static SourceFiles select(const std::filesystem::path& folder,
                            const std::set<std::string>& include);

  /// Makes a user's path relative to `folder`. Empty if it names nothing inside the folder.
  static std::optional<std::string> relative_path(const std::filesystem::path& folder,
                                                  const std::string& path);

  bool has(const std::string& path) const {
    return path == "." || sizes.contains(path) || subfolders.contains(path);
  }
  std::uint64_t bytes() const;
  /// A line for each of the largest files, and for each reason to leave files out.
  std::string describe_largest() const;
  std::string describe_left_out() const;

  /// The canonical path of the folder. All other paths are relative to it.
  std::filesystem::path folder;
  std::map<std::string, std::uint64_t> sizes{};
  std::set<std::string> subfolders{};
  /// Maps each reason for leaving files out to those files.
  std::map<std::string, Words> left_out{};
};

}  // namespace callsign::driver
