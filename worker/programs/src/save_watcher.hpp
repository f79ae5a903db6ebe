#pragma once

#include "bounds.hpp"
#include "files/folder.hpp"
#include "folder_events.hpp"
#include "save_pattern.hpp"

#include <sys/types.h>

#include <functional>

namespace callsign::worker {

/// Finds the moments at which a running program's checkpoint folder holds one whole save.
class SaveWatcher {
 public:
  /// What is in the folder at one moment.
  struct FolderState {
    files::Listing listing{};
    /// The files that only grow, and so are whole at any time.
    std::set<std::string> logs{};
    /// The name of a non-log file that is open for writing, or empty if there is none.
    std::string open_file{};

    bool is_closed() const { return open_file.empty(); }
    /// Whether anything but logs is different in `other`.
    bool state_differs_from(const files::Listing& other) const;
  };

  /// Reads the folder's files, and returns false if it could not.
  using Read = std::function<bool(const files::Listing&)>;

  /// The folder's current contents count as already taken.
  explicit SaveWatcher(std::filesystem::path folder);

  /// Becomes readable when `read_events` has something to do.
  int descriptor() const { return events_.descriptor(); }
  /// Returns whether any file was written or removed.
  bool read_events();

  enum class Saved { state, only_logs };
  /// Call this often. If there is a new save, passes it to `read` and returns what changed. It may
  /// pause the program meanwhile. This and `look` throw LimitExceeded.
  std::optional<Saved> take(pid_t program, const Read& read);
  /// `program` is 0 once it has ended.
  FolderState look(pid_t program);
  const files::Listing& taken() const { return taken_; }
  /// Whether the latest save lacks a file that every earlier one wrote.
  bool is_partial() const { return pattern().is_partial(); }

 private:
  /// A file that is open for writing.
  struct Opened {
    Time since;
    /// The value of `writes_` at `since`.
    std::uint64_t writes;
  };

  const SavePattern& pattern() const;
  bool is_open_log(const std::string& name, const Opened& opened, bool appends) const;
  void tell_if_blocked(const FolderState& now);
  bool is_still(const FolderState& now) const;
  std::optional<FolderState> take_paused(pid_t program, const Read& read);
  bool read_unchanged(pid_t program, const FolderState& now, const Read& read);

  std::filesystem::path folder_;
  FolderEvents events_;
  /// How many times a file has been written and closed.
  std::uint64_t writes_ = 0;
  SavePattern exact_{SavePattern::Names::exact};
  SavePattern numbered_{SavePattern::Names::without_numbers};

  files::Listing taken_;
  Time taken_at_ = Clock::now();
  /// When `saves_ended` reaches this, a whole save was missed, so `take` may pause the program.
  std::uint64_t overdue_at_ = 1;
  files::Listing seen_;
  std::map<std::string, Opened> opened_;
  bool has_told_of_block_ = false;
  Time changed_at_ = Clock::now();
  Time state_changed_at_ = Clock::now();
  Time next_look_{};
};

}  // namespace callsign::worker
