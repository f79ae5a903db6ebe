#pragma once

#include "files/folder_checkpoint.hpp"
#include "os/file.hpp"

namespace callsign::worker {

/// The folder in which one run of a program keeps its state. The destructor removes it.
class CheckpointDirectory {
 public:
  /// Fills the folder with version `start` of `restored`. Throws BadFile.
  CheckpointDirectory(const files::FolderCheckpoint& restored, const files::FolderVersion& start);

  /// Removes the folders that killed executors left behind.
  static void remove_abandoned();

  const std::filesystem::path& path() const { return path_; }
  /// The parent of `path`, for files that are not part of a checkpoint.
  const std::filesystem::path& scratch() const { return temporary_.path(); }

 private:
  os::LockedDirectory temporary_;
  std::filesystem::path path_;
};

}  // namespace callsign::worker
