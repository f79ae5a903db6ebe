// Which files of a folder `--sync` sends.
#pragma once

#include "text/words.hpp"

#include <filesystem>
#include <map>
#include <optional>
#include <set>

namespace callsign::driver {

struct SourceFiles {
  /// `include` has paths from the folder that are sent though git ignores them. Throws BadFile, or
  /// LimitExceeded if there is too much.
  static SourceFiles select(const std::filesystem::path& folder,
                            const std::set<std::string>& include);

  /// A path as a person gives it, from the folder. Empty if nothing in the folder has that path.
  static std::optional<std::string> relative_path(const std::filesystem::path& folder,
                                                  const std::string& path);

  bool has(const std::string& path) const {
    return path == "." || sizes.contains(path) || subfolders.contains(path);
  }
  std::uint64_t bytes() const;
  /// A line for each of the largest files, and for each reason to leave files out.
  std::string describe_largest() const;
  std::string describe_left_out() const;

  /// Canonical. All other paths are relative to it.
  std::filesystem::path folder;
  std::map<std::string, std::uint64_t> sizes{};
  std::set<std::string> subfolders{};
  /// By reason.
  std::map<std::string, Words> left_out{};
};

}  // namespace callsign::driver
