#pragma once

#include <condition_variable>
#include <filesystem>
#include <functional>
#include <mutex>
#include <string>
#include <thread>

namespace callsign::driver {

/// Makes one process a study's writer. A network file system's own locks may be missing, or outlive
/// their host, so this needs only that `link` is atomic.
///
/// Each holder makes the file lock.N, with the next N, and rewrites it every second. On its own
/// host it is known to be dead by its process; from others, when the file stops changing.
class StudyLock {
 public:
  /// Throws BadFile, naming the writer, if there is a live one.
  StudyLock(std::filesystem::path directory, const std::function<void(const std::string&)>& say);
  StudyLock(const StudyLock&) = delete;
  StudyLock& operator=(const StudyLock&) = delete;
  ~StudyLock();

  /// Whether the writer before may not have ended, or not have ended its work.
  bool follows_dead_writer() const { return follows_dead_writer_; }
  /// Throws BadFile if another has taken this one for dead.
  void require_held() const;
  /// Says that the study's snapshot is whole. Without this, the lock is left as a dead one's is.
  void finish() { has_finished_ = true; }

  enum class Writer { alive, finished, dead };
  /// For readers. It doesn't wait, so for another host it trusts the clocks.
  static Writer writer_of(const std::filesystem::path& directory);

 private:
  void write(const char* state, bool is_first);

  std::filesystem::path directory_;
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

}  // namespace callsign::driver
