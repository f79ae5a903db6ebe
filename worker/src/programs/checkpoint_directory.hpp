#pragma once

#include "files/folder_checkpoint.hpp"
#include "os/file.hpp"

namespace callsign::worker {

/// The folder in which one run of a program keeps its state. It is removed with this.
class CheckpointDirectory {
 public:
  /// Fills it with one of the versions of `restored`. Throws BadFile.
  CheckpointDirectory(const files::FolderCheckpoint& restored, const files::FolderVersion& start);

  /// Removes those that killed executors have left.
  static void remove_abandoned();

  const std::filesystem::path& path() const { return path_; }
  /// Beside it, for what is no part of a checkpoint.
  const std::filesystem::path& scratch() const { return temporary_.path(); }

 private:
  os::LockedDirectory temporary_;
  std::filesystem::path path_;
};

}  // namespace callsign::worker
