#include "programs/save_watcher.hpp"

#include "os/file.hpp"
#include "os/process_table.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/inotify.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <fstream>
#include <thread>

namespace callsign::worker {
namespace {

namespace fs = std::filesystem;

constexpr std::chrono::milliseconds look_interval{50};
constexpr std::chrono::milliseconds still_time{250};
/// For a save that lacks one of its usual files, and for logs that never stop.
constexpr std::chrono::seconds long_still_time{5};
constexpr std::chrono::milliseconds least_time_between_pauses{500};

bool is_named_as_log(const fs::path& file) {
  const fs::path ending = file.extension();
  return ending == ".log" || ending == ".csv" || ending == ".jsonl" ||
         file.filename().string().starts_with("events.out.");
}

/// The files below `folder` that the program has open for writing, and whether it only appends.
std::map<std::string, bool> files_being_written(pid_t program, const fs::path& folder) {
  std::map<std::string, bool> files;
  for (const pid_t process : program != 0 ? os::process_tree(program) : std::vector<pid_t>()) {
    for (const fs::path& entry : os::entries_of(fmt::format("/proc/{}/fd", process))) {
      std::error_code closed;
      const fs::path file = fs::read_symlink(entry, closed);
      if (!file.string().starts_with(folder.string() + "/")) {
        continue;
      }
      std::ifstream facts(fmt::format("/proc/{}/fdinfo/{}", process, entry.filename().string()));
      int flags = 0;
      for (std::string word; facts >> word && word != "flags:";) {
      }
      facts >> std::oct >> flags;
      if ((flags & O_ACCMODE) != O_RDONLY) {
        bool& appends = files.try_emplace(file.lexically_relative(folder), true).first->second;
        appends = appends && (flags & O_APPEND) != 0;
      }
    }
  }
  return files;
}

}  // namespace

bool SaveWatcher::Look::state_differs_from(const files::Listing& other) const {
  const auto without_logs = [this](files::Listing all) {
    std::erase_if(all, [this](const auto& entry) { return logs.contains(entry.first); });
    return all;
  };
  return without_logs(listing) != without_logs(other);
}

SaveWatcher::SaveWatcher(fs::path folder)
    : folder_(std::move(folder)),
      events_(::inotify_init1(IN_NONBLOCK | IN_CLOEXEC)),
      taken_(files::list_folder(folder_)),
      seen_(taken_) {
  watch("");
  for (const auto& [name, listed] : taken_) {
    if (listed.type == fs::file_type::directory) {
      watch(name + "/");
    }
  }
}

void SaveWatcher::watch(const std::string& subfolder) {
  const int number =
      ::inotify_add_watch(events_.get(), (folder_ / subfolder).c_str(),
                          IN_CLOSE_WRITE | IN_MOVE | IN_CREATE | IN_DELETE | IN_DONT_FOLLOW);
  if (number >= 0) {
    subfolders_[number] = subfolder;
  }
}

bool SaveWatcher::read_events() {
  std::string bytes;
  while (events_ && bytes.size() < mebibyte && os::read_some(events_.get(), bytes)) {
  }
  bool has_changed = false;
  inotify_event event{};
  for (std::size_t at = 0; at < bytes.size(); at += sizeof event + event.len) {
    std::memcpy(&event, bytes.data() + at, sizeof event);
    if ((event.mask & IN_Q_OVERFLOW) != 0) {
      exact_.lose_track();
      numbered_.lose_track();
      has_changed = true;
    } else if ((event.mask & IN_IGNORED) != 0) {
      subfolders_.erase(event.wd);
    } else if (event.len > 0) {
      const std::string name = subfolders_[event.wd] + (bytes.c_str() + at + sizeof event);
      has_changed = (!is_named_as_log(name) && note_event(event.mask, name)) || has_changed;
    }
  }
  return has_changed;
}

bool SaveWatcher::note_event(std::uint32_t mask, const std::string& name) {
  if ((mask & IN_CREATE) != 0) {
    if ((mask & IN_ISDIR) == 0) {
      return false;
    }
    // Having missed its first files, we would take the middle of a save for the start.
    if (std::error_code gone; fs::is_empty(folder_ / name, gone)) {
      watch(name + "/");
    }
  }
  appending_since_.erase(name);
  for (SavePattern* each : {&exact_, &numbered_}) {
    (mask & (IN_DELETE | IN_MOVED_FROM)) != 0 ? each->removed(name) : each->wrote(name);
  }
  return true;
}

SaveWatcher::Look SaveWatcher::look(pid_t program) {
  Look now{files::list_folder(folder_)};
  for (const auto& [name, listed] : now.listing) {
    // One that has become shorter is being written anew.
    const auto before = taken_.find(name);
    if (is_named_as_log(name) && (before == taken_.end() || before->second.size <= listed.size)) {
      now.logs.insert(name);
    }
  }
  std::map<std::string, Time> appending;
  for (const auto& [name, appends] :
       files_being_written(now.listing != taken_ ? program : 0, folder_)) {
    if (appends) {
      appending[name] = appending_since_.try_emplace(name, Clock::now()).first->second;
      // One that has only just been opened may be in the middle of a record.
      if (Clock::now() - appending[name] >= still_time) {
        now.logs.insert(name);
      }
    }
    now.is_closed = now.is_closed && now.logs.contains(name);
  }
  appending_since_ = std::move(appending);
  return now;
}

bool SaveWatcher::is_still(const Look& now) const {
  const Time time = Clock::now();
  if (time - state_changed_at_ < (pattern().is_partial() ? long_still_time : still_time)) {
    return false;
  }
  return now.state_differs_from(taken_) || time - changed_at_ >= still_time ||
         time - taken_at_ >= long_still_time;
}

std::optional<SaveWatcher::Saved> SaveWatcher::take(pid_t program, const Read& read) {
  const Time start = Clock::now();
  if (start < next_look_) {
    return std::nullopt;
  }
  std::optional<Look> now = look(program);
  changed_at_ = now->listing != seen_ ? start : changed_at_;
  state_changed_at_ = !now->is_closed || now->state_differs_from(seen_) ? start : state_changed_at_;
  seen_ = now->listing;
  const Duration look_cost = Clock::now() - start;
  if (now->listing != taken_ && is_still(*now)) {
    now = read_unchanged(program, *now, read) ? now : std::nullopt;
  } else if (now->listing != taken_ && pattern().saves_ended() >= overdue_at_ &&
             start - taken_at_ >= least_time_between_pauses) {
    now = take_paused(program, read);
  } else {
    now.reset();
  }
  // Looking takes at most a twentieth of the time, and reading a fifth.
  next_look_ = Clock::now() +
               std::max<Duration>({look_interval, 19 * look_cost, 4 * (Clock::now() - start)});
  if (!now) {
    return std::nullopt;
  }
  taken_at_ = Clock::now();
  overdue_at_ = pattern().saves_ended() + 2;
  return now->state_differs_from(std::exchange(taken_, now->listing)) ? Saved::state
                                                                      : Saved::only_logs;
}

/// For a program that saves too often for its folder ever to be still.
std::optional<SaveWatcher::Look> SaveWatcher::take_paused(pid_t program, const Read& read) {
  const Pause pause(program);
  const Look now = look(program);
  read_events();
  return now.is_closed && pattern().is_complete() && read_unchanged(program, now, read)
             ? std::optional(now)
             : std::nullopt;
}

bool SaveWatcher::read_unchanged(pid_t program, const Look& now, const Read& read) {
  if (!read(now.listing)) {
    return false;
  }
  const Look after = look(program);
  return !read_events() && after.is_closed && !now.state_differs_from(after.listing);
}

Pause::Pause(pid_t program) : processes_(os::process_tree(program)) {
  for (const pid_t process : processes_) {
    ::kill(process, SIGSTOP);
  }
  // A signal takes a moment to arrive.
  std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

Pause::~Pause() {
  for (const pid_t process : processes_) {
    ::kill(process, SIGCONT);
  }
}

}  // namespace callsign::worker
