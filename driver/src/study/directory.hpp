#pragma once

#include "study/checkpoint_files.hpp"
#include "study/entry.hpp"

namespace callsign::driver {

/// The files of a study. Nothing in them names the directory, so it can be moved.
struct StudyDirectory {
  std::filesystem::path path;

  std::filesystem::path database() const { return path / "study.db"; }
  std::filesystem::path snapshot() const { return path / "snapshot.db"; }
  CheckpointFiles checkpoints() const { return CheckpointFiles(path); }
  std::filesystem::path result(std::uint64_t trial) const;
  /// For messages.
  std::string name() const { return "the study " + path.string(); }

  /// Makes it, unless it is a study already. Throws BadFile where that could harm other files.
  void create() const;
  /// For the lock's holder, after a dead one. The database and its journal become new files, which
  /// that one can't reach if it was only asleep.
  void fence() const;
  /// For the lock's holder, between commits.
  void publish_snapshot() const;

  /// For anyone: all that has been committed. Writes nothing there. Throws BadFile.
  StudyContents read() const;
};

}  // namespace callsign::driver
