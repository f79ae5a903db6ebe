#pragma once

#include "bounds.hpp"
#include "files/folder.hpp"
#include "os/file.hpp"

#include <functional>

namespace callsign::worker {

/// The folder in which one attempt of a program keeps its state. It is removed with this.
class CheckpointDirectory {
 public:
  /// `restored` is a packed folder. Throws BadFile.
  explicit CheckpointDirectory(const std::optional<Value>& restored);

  /// Removes those that killed executors have left.
  static void remove_abandoned();

  const std::filesystem::path& path() const { return path_; }
  /// Beside it, for what is no part of a checkpoint.
  const std::filesystem::path& scratch() const { return temporary_.path(); }

  /// The packed folder, if it has changed since it was last taken. Nothing while `writer` or a
  /// descendant is in the middle of a file; 0 is no process. Throws LimitExceeded.
  std::optional<Value> take_change(pid_t writer, const std::function<bool()>& is_still_wanted);
  /// Whether a file that has changed is empty, or shorter than its like were when last taken.
  bool seems_torn() const;
  /// Whether it is as it was when this was last asked.
  bool is_at_rest();

 private:
  bool is_being_written(pid_t writer) const;

  os::LockedDirectory temporary_;
  std::filesystem::path path_;
  files::Listing taken_;
  files::Listing seen_;
};

}  // namespace callsign::worker
