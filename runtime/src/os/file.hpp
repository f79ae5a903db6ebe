#pragma once

#include "os/descriptor.hpp"

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>

namespace callsign::os {

/// Throws BadFile, with the path and the reason.
Descriptor open_for_reading(const std::filesystem::path& path);
/// Throws BadFile, also if the file is longer than `max_bytes`.
std::string read_file(const std::filesystem::path& path, std::size_t max_bytes);

/// Gives `path` these contents in one step, readable by this user alone.
void replace_file(const std::filesystem::path& path, std::string_view contents);
/// The same, but of several racing writers only the first has any effect.
void create_file_once(const std::filesystem::path& path, std::string_view contents);

/// Of the files in `folder` that `is_spare` picks, keeps the `count` newest.
void remove_oldest(const std::filesystem::path& folder, std::size_t count,
                   const std::function<bool(const std::filesystem::path&)>& is_spare);

/// Makes a directory and its parents. A new one is closed to other users. Returns false on failure.
bool make_private_directory(const std::filesystem::path& path);
/// Throws BadFile if another user owns `path` or can write to it.
void require_private(const std::filesystem::path& path);

/// A new directory that is removed, with its contents, by the destructor.
class TemporaryDirectory {
 public:
  explicit TemporaryDirectory(const std::string& prefix = "callsign-");
  TemporaryDirectory(const TemporaryDirectory&) = delete;
  TemporaryDirectory& operator=(const TemporaryDirectory&) = delete;
  ~TemporaryDirectory();

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

}  // namespace callsign::os
