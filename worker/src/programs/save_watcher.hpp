#pragma once

#include "bounds.hpp"
#include "files/folder.hpp"
#include "os/descriptor.hpp"
#include "programs/save_pattern.hpp"

#include <sys/types.h>

#include <functional>

namespace callsign::worker {

/// Finds the moments at which a running program's checkpoint folder holds one whole save.
class SaveWatcher {
 public:
  /// What is in the folder at one moment.
  struct Look {
    files::Listing listing{};
    /// The files that are only appended to, and so are whole at any time.
    std::set<std::string> logs{};
    /// No other file is open for writing.
    bool is_closed = true;

    /// Whether anything but logs is different in `other`.
    bool state_differs_from(const files::Listing& other) const;
  };

  /// Reads the folder's files, and returns false if it could not.
  using Read = std::function<bool(const files::Listing&)>;

  /// What the folder holds now counts as taken.
  explicit SaveWatcher(std::filesystem::path folder);

  /// Becomes readable when `read_events` has something to do.
  int descriptor() const { return events_.get(); }
  /// Returns whether any file was written or removed.
  bool read_events();

  enum class Saved { state, only_logs };
  /// Call this often. If there is a new save, it has `read` read it, and says what was new. The
  /// program may be paused meanwhile. These two throw LimitExceeded.
  std::optional<Saved> take(pid_t program, const Read& read);
  /// `program` is 0 once it has ended.
  Look look(pid_t program);
  const files::Listing& taken() const { return taken_; }

 private:
  void watch(const std::string& subfolder);
  bool note_event(std::uint32_t mask, const std::string& name);
  const SavePattern& pattern() const { return exact_.is_known() ? exact_ : numbered_; }
  bool is_still(const Look& now) const;
  std::optional<Look> take_paused(pid_t program, const Read& read);
  bool read_unchanged(pid_t program, const Look& now, const Read& read);

  std::filesystem::path folder_;
  /// From inotify. A user may have run out of those, and then only a still folder is taken.
  os::Descriptor events_;
  /// By watch descriptor: empty, or a relative path with a slash at its end.
  std::map<int, std::string> subfolders_;
  SavePattern exact_{SavePattern::Names::exact};
  SavePattern numbered_{SavePattern::Names::without_numbers};

  files::Listing taken_;
  Time taken_at_ = Clock::now();
  /// Once the pattern has seen this many saves end, one has gone by untaken.
  std::uint64_t overdue_at_ = 1;
  files::Listing seen_;
  std::map<std::string, Time> appending_since_;
  Time changed_at_ = Clock::now();
  Time state_changed_at_ = Clock::now();
  Time next_look_{};
};

/// Stops a program and its descendants while it lives.
class Pause {
 public:
  explicit Pause(pid_t program);
  Pause(const Pause&) = delete;
  Pause& operator=(const Pause&) = delete;
  ~Pause();

 private:
  std::vector<pid_t> processes_;
};

}  // namespace callsign::worker
