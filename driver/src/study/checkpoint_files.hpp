#pragma once

#include "files/checkpoint.hpp"
#include "files/folder_checkpoint.hpp"

namespace callsign::driver {

/// The last checkpoints of a study's trials. A function's is the file N.safetensors. For a program,
/// that file lists its folder, and the pieces of its files are in the folder N.
class CheckpointFiles {
 public:
  explicit CheckpointFiles(const std::filesystem::path& study) : folder_(study / "checkpoints") {}

  const std::filesystem::path& folder() const { return folder_; }
  bool has(std::uint64_t trial) const;
  /// The size of each trial's.
  std::map<std::uint64_t, std::uint64_t> list() const;
  /// A program's state is a FolderCheckpoint. Throws BadFile.
  std::optional<files::Checkpoint> read(std::uint64_t trial) const;

  /// These are for the study's writer. The old checkpoint stays until the new one is on the disk.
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
