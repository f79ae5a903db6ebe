#pragma once

#include <condition_variable>
#include <filesystem>
#include <functional>
#include <mutex>
#include <string>
#include <thread>

namespace callsign {

/// Makes one process the writer of a study or a job. A network file system's own locks may be
/// missing, or outlive their host, so this relies only on `link` being atomic.
///
/// Each holder creates lock.N, with the next N, and rewrites it every second. On the same host, a
/// holder is dead if its process is gone; from other hosts, if the file stops changing.
class DirectoryLock {
 public:
  /// Throws BadFile, naming the writer, if there is a live one. `subject` is "the study" or the
  /// like.
  DirectoryLock(std::filesystem::path directory, const char* subject,
                const std::function<void(const std::string&)>& say);
  DirectoryLock(const DirectoryLock&) = delete;
  DirectoryLock& operator=(const DirectoryLock&) = delete;
  ~DirectoryLock();

  /// Whether the previous writer may still be running, or may have left its work unfinished.
  bool follows_dead_writer() const { return follows_dead_writer_; }
  /// Throws BadFile if another process has presumed this one dead and taken the lock.
  void require_held() const;
  /// Marks the writer's work as complete. Otherwise the lock is left as if its writer had died.
  void finish() { has_finished_ = true; }

  enum class Writer { alive, finished, dead };
  /// The writer's state, for readers. It doesn't wait, so across hosts it trusts the clocks.
  static Writer writer_of(const std::filesystem::path& directory);

 private:
  void write(const char* state, bool is_first);

  std::filesystem::path directory_;
  const char* subject_;
  std::uint64_t generation_ = 0;
  std::string token_;
  std::uint64_t beats_ = 0;
  bool follows_dead_writer_ = false;
  bool has_finished_ = false;

  std::mutex mutex_;
  std::condition_variable ending_;
  bool is_ending_ = false;
  std::thread heart_;
};

}  // namespace callsign
