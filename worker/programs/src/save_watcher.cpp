#include "save_watcher.hpp"

#include "open_files.hpp"
#include "termination.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>

namespace callsign::worker {
namespace {

namespace fs = std::filesystem;

constexpr std::chrono::milliseconds look_interval{50};
constexpr std::chrono::milliseconds still_time{250};
/// The wait for a save that lacks one of its usual files, or for logs that never stop growing.
constexpr std::chrono::seconds long_still_time{5};
constexpr std::chrono::milliseconds least_time_between_pauses{500};
constexpr std::chrono::minutes time_before_notice{1};

bool starts_as_text(const fs::path& file) {
  std::string start(4 * kibibyte, ' ');
  std::ifstream(file).read(start.data(), static_cast<std::streamsize>(start.size()));
  return start.find('\0') == std::string::npos;
}

}  // namespace

bool SaveWatcher::FolderState::state_differs_from(const files::Listing& other) const {
  const auto without_logs = [this](files::Listing all) {
    std::erase_if(all, [this](const auto& entry) { return logs.contains(entry.first); });
    return all;
  };
  return without_logs(listing) != without_logs(other);
}

SaveWatcher::SaveWatcher(fs::path folder)
    : folder_(std::move(folder)),
      events_(folder_),
      taken_(files::list_folder(folder_)),
      seen_(taken_) {}

const SavePattern& SaveWatcher::pattern() const {
  // A program may rewrite one file, such as `latest`, beside the numbered files of each save.
  return exact_.usual_count() >= std::max<std::size_t>(numbered_.usual_count(), 1) ? exact_
                                                                                   : numbered_;
}

bool SaveWatcher::read_events() {
  using Kind = FolderEvents::Event::Kind;
  bool has_changed = false;
  for (const auto& [kind, name] : events_.read()) {
    if (is_named_as_log(name)) {
      continue;
    }
    has_changed = true;
    writes_ += kind == Kind::wrote ? 1 : 0;
    opened_.erase(name);
    for (SavePattern* each : {&exact_, &numbered_}) {
      if (kind == Kind::wrote) {
        each->wrote(name);
      } else if (kind == Kind::removed) {
        each->removed(name);
      } else if (kind == Kind::missed_subfolder) {
        each->skip_save();
      } else {
        each->lose_track();
      }
    }
  }
  return has_changed;
}

/// An open file is a log if it is in append mode, or is text that stays open across a save. A file
/// that was only just opened doesn't count, since it may be in the middle of a record.
bool SaveWatcher::is_open_log(const std::string& name, const Opened& opened, bool appends) const {
  return Clock::now() - opened.since >= still_time &&
         (appends || (writes_ > opened.writes && starts_as_text(folder_ / name)));
}

SaveWatcher::FolderState SaveWatcher::look(pid_t program) {
  FolderState now{files::list_folder(folder_)};
  for (const auto& [name, listed] : now.listing) {
    // A log that has shrunk is being rewritten, so it counts as an ordinary file.
    const auto before = taken_.find(name);
    if (is_named_as_log(name) && (before == taken_.end() || before->second.size <= listed.size)) {
      now.logs.insert(name);
    }
  }
  if (program == 0 || now.listing == taken_) {
    return now;
  }
  std::map<std::string, Opened> opened;
  for (const auto& [name, appends] : files_being_written(program, folder_)) {
    opened[name] = opened_.try_emplace(name, Opened{Clock::now(), writes_}).first->second;
    if (now.logs.contains(name) || is_open_log(name, opened[name], appends)) {
      now.logs.insert(name);
    } else {
      now.open_file = name;
    }
  }
  opened_ = std::move(opened);
  return now;
}

void SaveWatcher::tell_if_blocked(const FolderState& now) {
  if (!now.is_closed() && Clock::now() - opened_.at(now.open_file).since >= time_before_notice &&
      !std::exchange(has_told_of_block_, true)) {
    os::write_all(STDERR_FILENO,
                  fmt::format("callsign: {} has been open for writing for a minute, and the "
                              "checkpoint folder is not taken until it is closed\n",
                              now.open_file));
  }
}

bool SaveWatcher::is_still(const FolderState& now) const {
  const Time time = Clock::now();
  if (time - state_changed_at_ < (is_partial() ? long_still_time : still_time)) {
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
  std::optional<FolderState> now = look(program);
  changed_at_ = now->listing != seen_ ? start : changed_at_;
  state_changed_at_ =
      !now->is_closed() || now->state_differs_from(seen_) ? start : state_changed_at_;
  seen_ = now->listing;
  tell_if_blocked(*now);
  const Duration look_cost = Clock::now() - start;
  if (now->listing != taken_ && is_still(*now)) {
    now = read_unchanged(program, *now, read) ? now : std::nullopt;
  } else if (now->listing != taken_ && pattern().saves_ended() >= overdue_at_ &&
             start - taken_at_ >= least_time_between_pauses) {
    now = take_paused(program, read);
  } else {
    now.reset();
  }
  // Spend at most a twentieth of the time on listing the folder, and a fifth on reading it.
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

/// Takes a save from a program that saves so often that its folder is never idle.
std::optional<SaveWatcher::FolderState> SaveWatcher::take_paused(pid_t program, const Read& read) {
  const Pause pause(program);
  const FolderState now = look(program);
  read_events();
  return now.is_closed() && pattern().is_complete() && read_unchanged(program, now, read)
             ? std::optional(now)
             : std::nullopt;
}

bool SaveWatcher::read_unchanged(pid_t program, const FolderState& now, const Read& read) {
  if (!read(now.listing)) {
    return false;
  }
  const FolderState after = look(program);
  return !read_events() && after.is_closed() && !now.state_differs_from(after.listing);
}

}  // namespace callsign::worker
