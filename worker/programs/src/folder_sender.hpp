#pragma once

#include "files/folder_checkpoint.hpp"
#include "modules/task_context.hpp"
#include "os/process.hpp"

namespace callsign::worker {

/// Sends the driver the changes in a program's folder, and chooses the version that each run starts
/// from. Even an idle folder with no open files may hold half a save, so the previous version is
/// kept until the program has made progress from the newer one.
class FolderSender {
 public:
  /// Throws BadFile if the task's checkpoint is not a program's.
  explicit FolderSender(TaskContext& task);

  const files::FolderCheckpoint& restored() const { return restored_; }
  /// The version of `restored` that the program's next run starts from.
  const files::FolderVersion& start() const {
    return has_fallen_back_ ? restored_.previous : restored_.newest;
  }
  const char* describe_start() const {
    return has_fallen_back_ ? "the checkpoint before" : "the same checkpoint";
  }

  /// Returns false if a file changed meanwhile.
  bool read(const std::filesystem::path& folder, const files::Listing& listing);

  struct Change {
    bool is_only_logs = false;
    bool is_at_exit = false;
  };
  /// Sends what was last read, and returns once the driver has it. Until this run has made its own
  /// save, holds back any version that would lose part of the stored one.
  void send(Dict notes, Change change);
  bool is_holding_back() const { return is_holding_back_; }
  void note_report() { ++reports_; }

  /// Call after a failed run. Returns whether to run the program again, from `start()`.
  bool prepare_rerun(const os::ExitStatus& status);

 private:
  bool is_past_start() const;

  TaskContext& task_;
  files::FolderCheckpoint restored_;
  /// The versions that the driver has, without their pieces.
  files::FolderCheckpoint versions_;
  /// The pieces that the driver has.
  std::set<std::string> held_;
  files::FolderCheckpoint update_;
  /// These two count the current run's saves and reports.
  std::uint64_t saves_ = 0;
  std::uint64_t reports_ = 0;
  bool is_holding_back_ = false;
  bool can_fall_back_ = false;
  bool has_fallen_back_ = false;
  bool may_try_again_ = true;
};

}  // namespace callsign::worker
