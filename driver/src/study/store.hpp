#pragma once

#include "bounds.hpp"
#include "study/change_log.hpp"
#include "study/directory.hpp"
#include "study/lock.hpp"
#include "wire/payload.hpp"

#include <atomic>

namespace callsign::driver {

/// The one writer of a study. Its thread commits whatever has piled up, so no trial waits for the
/// disk. Once a write has failed, every call throws BadFile with the reason.
class Store {
 public:
  struct Checkpoint {
    std::uint64_t trial;
    wire::Payload value;
    /// For a program, in place of `value`.
    std::shared_ptr<const files::FolderCheckpoint> folder;
    /// Called on the store's thread.
    std::function<void()> stored;
  };

  /// Results are written before the commit that names them, and checkpoints after the reports that
  /// came before them.
  struct Batch {
    std::vector<std::pair<std::uint64_t, Value>> results{};
    Changes changes{};
    std::vector<Checkpoint> checkpoints{};
    std::vector<std::uint64_t> unwanted_checkpoints{};
  };

  Store(StudyDirectory directory, const std::function<void(const std::string&)>& say);
  Store(const Store&) = delete;
  Store& operator=(const Store&) = delete;
  ~Store();

  /// Only before the first `add`.
  StudyContents read();

  /// All that `fill` adds goes in one commit. Waits while the disk is far behind. Returns a ticket.
  std::uint64_t add(const std::function<void(Batch&)>& fill);
  bool has_stored(std::uint64_t ticket);
  void check() { has_stored(0); }
  /// Waits until all is stored.
  void flush();
  /// Leaves everything in the database and its snapshot.
  void close();

 private:
  void serve();
  void write(Batch& batch);
  void absorb_log();
  bool is_log_long() const;
  void require_working() const;

  StudyDirectory directory_;
  StudyLock lock_;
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
