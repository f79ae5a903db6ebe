#pragma once

#include "files/folder_checkpoint.hpp"
#include "modules/task_context.hpp"
#include "os/process.hpp"

namespace callsign::worker {

/// Sends the driver what has changed in a program's folder, and chooses the version that each run
/// starts from. A folder that was still and closed may yet be half of a save, so the version before
/// it is kept until the program has got past the newer one.
class FolderSender {
 public:
  /// Throws BadFile if the task's checkpoint is not a program's.
  explicit FolderSender(TaskContext& task);

  const files::FolderCheckpoint& restored() const { return restored_; }
  /// The version that the program's next run starts from.
  const files::FolderVersion& start() const { return versions_.newest; }
  const char* describe_start() const {
    return can_fall_back_ ? "the same checkpoint" : "the checkpoint before";
  }

  /// Returns false if a file changed meanwhile.
  bool read(const std::filesystem::path& folder, const files::Listing& listing);

  enum class Change { only_logs, while_running, at_exit };
  /// Sends what was last read, and returns once the driver has it.
  void send(Dict notes, Change change);
  void note_report() { ++progress_; }

  /// After a run has failed: whether to run the program again, from what `start` then gives.
  bool prepare_rerun(const os::ExitStatus& status);

 private:
  bool is_past_start() const;

  TaskContext& task_;
  files::FolderCheckpoint restored_;
  /// Without pieces.
  files::FolderCheckpoint versions_;
  /// The pieces that the driver has.
  std::set<std::string> held_;
  files::FolderCheckpoint update_;
  /// This run's reports and saves.
  std::uint64_t progress_ = 0;
  bool can_fall_back_ = false;
  bool may_try_again_ = true;
};

}  // namespace callsign::worker
