#pragma once

#include "checkpoint_files.hpp"
#include "study/entry.hpp"

namespace callsign::driver {

/// The files of a study. Nothing in them names the directory, so it can be moved.
struct StudyDirectory {
  std::filesystem::path path;

  std::filesystem::path database() const { return path / "study.db"; }
  std::filesystem::path snapshot() const { return path / "snapshot.db"; }
  CheckpointFiles checkpoints() const { return CheckpointFiles(path); }
  std::filesystem::path result(std::uint64_t trial) const;
  /// The study's name in messages.
  std::string name() const { return "the study " + path.string(); }

  /// Creates the directory if needed. Throws BadFile if a new study could overwrite other files.
  void create() const;
  /// Call with the lock held, after taking it from a dead writer. Replaces the database and journal
  /// with copies, so that the old writer can't change them if it was only suspended.
  void fence() const;
  /// Copies the database to the snapshot. Call with the lock held, between commits.
  void publish_snapshot() const;

  /// Reads everything committed. Needs no lock, and writes nothing to the study. Throws BadFile.
  StudyContents read() const;
};

}  // namespace callsign::driver
