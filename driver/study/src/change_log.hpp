// The log of a study's commits that aren't in its database yet. An append writes only the commit,
// whereas publishing the database to readers means copying all of it.
#pragma once

#include "database.hpp"
#include "os/descriptor.hpp"

namespace callsign::driver {

/// Each writer has its own log, so one wrongly presumed dead can't corrupt its successor's.
class ChangeLog {
 public:
  /// Returns the number for a new writer, which must hold the study's lock.
  static std::uint64_t next_writer(const std::filesystem::path& directory);

  /// Creates an empty log that follows commit `serial`, and removes earlier writers' logs. Throws
  /// std::system_error, as does `append`.
  ChangeLog(const std::filesystem::path& directory, std::uint64_t writer, std::uint64_t serial);

  /// Numbers the changes, and returns once they are on the disk.
  void append(Changes& changes);
  /// The bytes appended so far, before compression.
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
  /// Calls `take` on each complete commit after `serial`. Returns false, without calling it, if the
  /// log starts after a later commit than `serial`. Throws BadFile.
  bool replay(std::uint64_t serial, const std::function<void(Changes&&)>& take);

 private:
  std::filesystem::path path_;
  os::Descriptor file_;
  std::string bytes_;
};

}  // namespace callsign::driver
