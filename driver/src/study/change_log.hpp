// The commits of a study that its database doesn't have yet. Appending one costs only its own size,
// where a database that readers can open would have to be copied whole.
#pragma once

#include "os/descriptor.hpp"
#include "study/database.hpp"

namespace callsign::driver {

/// Each writer has a log of its own, so one that was taken for dead can't harm its successor's.
class ChangeLog {
 public:
  /// For a new writer, which must hold the study's lock.
  static std::uint64_t next_writer(const std::filesystem::path& directory);

  /// Makes an empty log, which follows commit `serial`, and removes earlier writers'. Throws
  /// std::system_error, as `append` does.
  ChangeLog(const std::filesystem::path& directory, std::uint64_t writer, std::uint64_t serial);

  /// Numbers the changes, and returns once they are on the disk.
  void append(Changes& changes);
  /// Before compression.
  std::uint64_t appended_bytes() const { return appended_bytes_; }

 private:
  std::filesystem::path path_;
  os::Descriptor file_;
  std::uint64_t serial_;
  std::uint64_t appended_bytes_ = 0;
};

class ChangeLogReader {
 public:
  /// Opens the newest log, if there is one. Throws BadFile.
  explicit ChangeLogReader(const std::filesystem::path& directory);

  bool exists() const { return static_cast<bool>(file_); }
  /// Gives `take` each whole commit after `serial`. Returns false, having given none, if the log
  /// starts later than that. Throws BadFile.
  bool replay(std::uint64_t serial, const std::function<void(Changes&&)>& take);

 private:
  std::filesystem::path path_;
  os::Descriptor file_;
  std::string bytes_;
};

}  // namespace callsign::driver
