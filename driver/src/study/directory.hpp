#pragma once

#include "study/entry.hpp"

namespace callsign::driver {

/// The files of a study. Nothing in them names the directory, so it can be moved.
struct StudyDirectory {
  std::filesystem::path path;

  std::filesystem::path database() const { return path / "study.db"; }
  std::filesystem::path snapshot() const { return path / "snapshot.db"; }
  std::filesystem::path checkpoint(std::uint64_t trial) const;
  std::filesystem::path result(std::uint64_t trial) const;
  /// For messages.
  std::string name() const { return "the study " + path.string(); }

  /// Makes it, unless it is a study already. Throws BadFile where that could harm other files.
  void create() const;
  /// For the lock's holder, after a dead one. The database and its journal become new files, which
  /// that one can't reach if it was only asleep.
  void fence() const;
  /// For the lock's holder, between commits.
  void publish_snapshot(bool durable) const;
  /// For the lock's holder.
  void remove_checkpoints_but(const std::function<bool(std::uint64_t trial)>& is_wanted) const;

  /// For anyone: what was last published, or all that a dead writer had committed. Writes nothing
  /// there. Throws BadFile.
  StudyContents read() const;
};

}  // namespace callsign::driver
