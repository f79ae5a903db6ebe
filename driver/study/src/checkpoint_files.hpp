#pragma once

#include "files/checkpoint.hpp"
#include "files/folder_checkpoint.hpp"

namespace callsign::driver {

/// Stores each trial's last checkpoint. For a function, it is the file N.safetensors. For a
/// program, that file lists the program's folder, and the files' pieces are in the folder N.
class CheckpointFiles {
 public:
  explicit CheckpointFiles(const std::filesystem::path& study) : folder_(study / "checkpoints") {}

  const std::filesystem::path& folder() const { return folder_; }
  bool has(std::uint64_t trial) const;
  /// Maps each trial to its checkpoint's size in bytes.
  std::map<std::uint64_t, std::uint64_t> list() const;
  /// A program's state is a FolderCheckpoint. Throws BadFile.
  std::optional<files::Checkpoint> read(std::uint64_t trial) const;

  /// For the study's writer only. The old checkpoint stays until the new one is on disk.
  void write(std::uint64_t trial, const files::Checkpoint& checkpoint) const;
  void write(std::uint64_t trial, const files::FolderCheckpoint& checkpoint) const;
  void remove(std::uint64_t trial) const;

 private:
  std::filesystem::path file_of(std::uint64_t trial) const;
  std::filesystem::path pieces_of(std::uint64_t trial) const;
  std::set<std::string> stored_pieces(std::uint64_t trial) const;
  files::Checkpoint read_once(std::uint64_t trial) const;

  std::filesystem::path folder_;
};

}  // namespace callsign::driver
