#pragma once

#include "os/descriptor.hpp"

#include <deque>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

namespace callsign::worker {

/// What this process's descendants do to the files below a folder, in order. It uses inotify. A
/// user may have run out of that, and then there are no events.
class FolderEvents {
 public:
  struct Event {
    enum class Kind {
      /// A file was closed after writing, or moved here, or a subfolder was made.
      wrote,
      removed,
      /// The files of the subfolder that was just made can no longer be told.
      missed_subfolder,
      /// Any number of events were lost.
      overflow,
    };
    Kind kind;
    /// A relative path.
    std::string name{};
  };

  explicit FolderEvents(std::filesystem::path folder);

  /// Becomes readable when there are events.
  int descriptor() const { return inotify_.get(); }
  std::vector<Event> read();

 private:
  struct RawEvent {
    int watch;
    std::uint32_t mask;
    std::string name;
  };

  void fetch();
  std::string path_of(const RawEvent& event);
  /// Watches a subfolder and those below it, and adds their entries to `found`.
  void watch(const std::string& subfolder, std::vector<std::string>& found);
  void enter_new_subfolder(const std::string& name, std::vector<Event>& events);

  std::filesystem::path folder_;
  os::Descriptor inotify_;
  /// By watch descriptor: empty, or a relative path with a slash at its end.
  std::map<int, std::string> subfolders_;
  std::deque<RawEvent> unread_;
};

}  // namespace callsign::worker
