#pragma once

#include "os/descriptor.hpp"

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace callsign::os {

/// Throws BadFile, with the path and the reason.
Descriptor open_for_reading(const std::filesystem::path& path);
/// Throws BadFile, also if the file is longer than `max_bytes`.
std::string read_file(const std::filesystem::path& path, std::size_t max_bytes);

/// Atomically replaces the file. Only this user can read the new one.
void replace_file(const std::filesystem::path& path, std::string_view contents);
/// Like `replace_file`, but keeps an existing file, so the first of several racing writers wins.
void create_file_once(const std::filesystem::path& path, std::string_view contents);

/// Lists a folder. Other processes may be changing it, so an error just ends the listing.
std::vector<std::filesystem::path> entries_of(const std::filesystem::path& folder);

/// The size of a file, or of all the files below a folder.
std::uint64_t bytes_below(const std::filesystem::path& path);

/// Returns once a file's contents, or a folder's names, are on the disk.
void sync_to_disk(const std::filesystem::path& path);

/// Removes the files in `folder` that `is_spare` selects, except for the `count` newest.
void remove_oldest(const std::filesystem::path& folder, std::size_t count,
                   const std::function<bool(const std::filesystem::path&)>& is_spare);

/// Makes a directory and its parents. A new directory gets mode 700. Returns false on failure.
bool make_private_directory(const std::filesystem::path& path);
/// Throws BadFile if another user owns `path` or can write to it.
void require_private(const std::filesystem::path& path);

/// Where large data goes when memory is short: $TMPDIR, or /var/tmp, since /tmp is often in memory.
std::filesystem::path scratch_directory();
/// An empty file that is deleted with its last descriptor or mapping. Throws std::system_error.
Descriptor make_unnamed_file(const std::filesystem::path& directory);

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

/// A temporary directory that its owner keeps locked. A killed process can't remove its directory,
/// but the released lock tells others that it is abandoned.
class LockedDirectory {
 public:
  explicit LockedDirectory(const std::string& prefix);

  /// Removes the unlocked directories with this prefix that this user made on this host.
  static void remove_abandoned(const std::string& prefix);

  const std::filesystem::path& path() const { return directory_.path(); }

 private:
  TemporaryDirectory directory_;
  Descriptor lock_;
};

}  // namespace callsign::os
