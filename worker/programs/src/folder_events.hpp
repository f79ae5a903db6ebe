#pragma once

#include "os/descriptor.hpp"

#include <deque>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

namespace callsign::worker {

/// Reports, in order, the changes that this process's descendants make to files below a folder. It
/// uses inotify, and reports nothing if the user has reached inotify's limits.
class FolderEvents {
 public:
  struct Event {
    enum class Kind {
      /// A file was closed after writing, or moved here, or a subfolder was made.
      wrote,
      removed,
      /// It is too late to tell which files were written in the new subfolder.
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
  /// Maps each watch descriptor to its relative path, with a final slash. The root's is empty.
  std::map<int, std::string> subfolders_;
  std::deque<RawEvent> unread_;
};

}  // namespace callsign::worker
