#pragma once

#include "bounds.hpp"
#include "change_log.hpp"
#include "directory.hpp"
#include "directory/directory_lock.hpp"
#include "wire/payload.hpp"

#include <atomic>

namespace callsign::driver {

/// The one writer of a study. Its thread commits whatever has piled up, so no trial waits for the
/// disk. Once a write has failed, every call throws BadFile with the reason.
class StudyWriter {
 public:
  /// Results are written before the commit that names them, and checkpoints after the reports that
  /// came before them.
  struct Batch {
    std::vector<std::pair<std::uint64_t, Value>> results{};
    Changes changes{};
    std::vector<TrialCheckpoint> checkpoints{};
    std::vector<std::uint64_t> unwanted_checkpoints{};
  };

  StudyWriter(StudyDirectory directory, const std::function<void(const std::string&)>& say);
  StudyWriter(const StudyWriter&) = delete;
  StudyWriter& operator=(const StudyWriter&) = delete;
  ~StudyWriter();

  /// Call only before the first `add`.
  StudyContents read();

  /// Queues what `fill` adds as one commit, and returns a ticket. Blocks if the disk is far behind.
  std::uint64_t add(const std::function<void(Batch&)>& fill);
  bool has_stored(std::uint64_t ticket);
  void check() { has_stored(0); }
  /// Waits until all is stored.
  void flush();
  /// Moves all commits into the database and its snapshot, and stops the thread.
  void close();

 private:
  void serve();
  void write(Batch& batch);
  void absorb_log();
  bool is_log_long() const;
  void require_working() const;

  StudyDirectory directory_;
  DirectoryLock lock_;
  std::optional<Sqlite> database_;
  std::uint64_t writer_;
  std::optional<ChangeLog> log_;
  std::uint64_t database_bytes_ = 0;
  /// When the snapshot should be brought up to date, even if the log is short.
  Time snapshot_due_{};

  std::mutex mutex_;
  std::condition_variable has_work_;
  std::condition_variable has_progressed_;
  Batch batch_;
  std::uint64_t added_ = 0;
  std::uint64_t taken_ = 0;
  std::uint64_t stored_ = 0;
  bool is_urgent_ = false;
  bool is_closing_ = false;
  std::string problem_;
  std::thread thread_;
};

}  // namespace callsign::driver
