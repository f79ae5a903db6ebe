#include "folder_events.hpp"

#include "bounds.hpp"
#include "open_files.hpp"
#include "os/file.hpp"
#include "save_pattern.hpp"

#include <sys/inotify.h>
#include <unistd.h>

#include <cstring>

namespace callsign::worker {

FolderEvents::FolderEvents(std::filesystem::path folder)
    : folder_(std::move(folder)), inotify_(::inotify_init1(IN_NONBLOCK | IN_CLOEXEC)) {
  std::vector<std::string> restored;
  watch("", restored);
}

void FolderEvents::watch(const std::string& subfolder, std::vector<std::string>& found) {
  const int number = ::inotify_add_watch(
      inotify_.get(), (folder_ / subfolder).c_str(),
      IN_CLOSE_WRITE | IN_MOVE | IN_CREATE | IN_DELETE | IN_DONT_FOLLOW | IN_ONLYDIR);
  if (number < 0) {
    return;
  }
  subfolders_[number] = subfolder;
  for (const std::filesystem::path& entry : os::entries_of(folder_ / subfolder)) {
    const std::string name = subfolder + entry.filename().string();
    found.push_back(name);
    if (std::error_code gone; is_directory(symlink_status(entry, gone))) {
      watch(name + "/", found);
    }
  }
}

void FolderEvents::fetch() {
  std::string bytes;
  while (inotify_ && bytes.size() < mebibyte && os::read_some(inotify_.get(), bytes)) {
  }
  inotify_event event{};
  for (std::size_t at = 0; at < bytes.size(); at += sizeof event + event.len) {
    std::memcpy(&event, bytes.data() + at, sizeof event);
    unread_.push_back(
        {event.wd, event.mask, event.len > 0 ? bytes.c_str() + at + sizeof event : ""});
  }
}

std::string FolderEvents::path_of(const RawEvent& event) {
  const auto found = subfolders_.find(event.watch);
  return found == subfolders_.end() || event.name.empty() ? "" : found->second + event.name;
}

std::vector<FolderEvents::Event> FolderEvents::read() {
  // A program may create subfolders faster than we can watch them, so the loop needs a bound.
  constexpr std::size_t most_events = 100'000;
  fetch();
  std::vector<Event> events;
  while (!unread_.empty() && events.size() < most_events) {
    const RawEvent raw = std::move(unread_.front());
    unread_.pop_front();
    const std::string name = path_of(raw);
    if ((raw.mask & IN_Q_OVERFLOW) != 0) {
      events.push_back({Event::Kind::overflow});
    } else if ((raw.mask & IN_IGNORED) != 0) {
      subfolders_.erase(raw.watch);
    } else if (name.empty() || raw.mask == IN_CREATE) {
      continue;
    } else if ((raw.mask & (IN_DELETE | IN_MOVED_FROM)) != 0) {
      events.push_back({Event::Kind::removed, name});
    } else {
      events.push_back({Event::Kind::wrote, name});
      if ((raw.mask & IN_ISDIR) != 0) {
        enter_new_subfolder(name, events);
      }
    }
  }
  return events;
}

/// Watches a new subfolder, and synthesises events for the files written before the watch began.
void FolderEvents::enter_new_subfolder(const std::string& name, std::vector<Event>& events) {
  std::vector<std::string> found;
  watch(name + "/", found);
  // A file that is open, or that has been closed since, gets an event of its own.
  std::map<std::string, bool> announced;
  if (!found.empty()) {
    announced = files_being_written(::getpid(), folder_);
  }
  fetch();
  const std::string series = series_of(name);
  for (const RawEvent& later : unread_) {
    const std::string path = path_of(later);
    if ((later.mask & IN_ISDIR) != 0 && (later.mask & IN_MOVED_FROM) == 0 &&
        ((later.mask & IN_DELETE) != 0 ? path == name : series_of(path) == series)) {
      // The program has gone on to its next save, and may be removing this one.
      events.push_back({Event::Kind::missed_subfolder});
      return;
    }
    announced[path];
  }
  for (std::string& each : found) {
    if (!announced.contains(each)) {
      events.push_back({Event::Kind::wrote, std::move(each)});
    }
  }
}

}  // namespace callsign::worker
