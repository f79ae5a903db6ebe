#include "programs/checkpoint_directory.hpp"

#include "os/process_table.hpp"

#include <fcntl.h>
#include <fmt/core.h>

#include <fstream>

namespace callsign::worker {
namespace {

namespace fs = std::filesystem;

constexpr const char* directory_prefix = "callsign-program-";

/// A log that stays open is only appended to, and is whole at any time.
bool overwrites(pid_t process, const std::string& descriptor) {
  std::ifstream facts(fmt::format("/proc/{}/fdinfo/{}", process, descriptor));
  int flags = 0;
  for (std::string word; facts >> word && word != "flags:";) {
  }
  facts >> std::oct >> flags;
  return (flags & O_ACCMODE) != O_RDONLY && (flags & O_APPEND) == 0;
}

/// So are these, however they were opened.
bool is_log(const fs::path& file) {
  const fs::path ending = file.extension();
  return ending == ".log" || ending == ".csv" || ending == ".jsonl" ||
         file.filename().string().starts_with("events.out.");
}

}  // namespace

CheckpointDirectory::CheckpointDirectory(const std::optional<Value>& restored)
    : temporary_(directory_prefix),

      path_(fs::canonical(temporary_.path()) / "checkpoint") {
  fs::create_directory(path_);
  if (restored) {
    files::unpack_folder(*restored, path_);
    taken_ = files::list_folder(path_);
  }
}

void CheckpointDirectory::remove_abandoned() {
  os::LockedDirectory::remove_abandoned(directory_prefix);
}

bool CheckpointDirectory::is_being_written(pid_t writer) const {
  for (const pid_t process : writer != 0 ? os::process_tree(writer) : std::vector<pid_t>()) {
    for (const fs::path& entry : os::entries_of(fmt::format("/proc/{}/fd", process))) {
      std::error_code closed;
      const fs::path file = fs::read_symlink(entry, closed);
      if (file.string().starts_with(path_.string() + "/") && !is_log(file) &&
          overwrites(process, entry.filename())) {
        return true;
      }
    }
  }
  return false;
}

std::optional<Value> CheckpointDirectory::take_change(
    pid_t writer, const std::function<bool()>& is_still_wanted) {
  files::Listing listing = files::list_folder(path_);
  if (listing == taken_ || is_being_written(writer)) {
    return std::nullopt;
  }
  try {
    Value packed = files::pack_folder(path_, listing);
    if (files::list_folder(path_) != listing || !is_still_wanted()) {
      return std::nullopt;
    }
    taken_ = std::move(listing);
    return packed;
  } catch (const BadFile&) {
    return std::nullopt;  // A file was renamed meanwhile.
  }
}

bool CheckpointDirectory::seems_torn() const {
  std::map<fs::path, std::uintmax_t> shortest_by_ending;
  for (const auto& [name, before] : taken_) {
    if (before.type == fs::file_type::regular) {
      std::uintmax_t& shortest =
          shortest_by_ending.try_emplace(fs::path(name).extension(), before.size).first->second;
      shortest = std::min(shortest, before.size);
    }
  }
  for (const auto& [name, now] : files::list_folder(path_)) {
    const auto before = taken_.find(name);
    const std::uintmax_t usual = before != taken_.end()
                                     ? before->second.size
                                     : shortest_by_ending[fs::path(name).extension()];
    const bool has_changed = before == taken_.end() || before->second != now;
    if (now.type == fs::file_type::regular && has_changed && !is_log(name) &&
        now.size < std::max<std::uintmax_t>(usual, 1)) {
      return true;
    }
  }
  return false;
}

bool CheckpointDirectory::is_at_rest() {
  const files::Listing before = std::exchange(seen_, files::list_folder(path_));
  return before == seen_;
}

}  // namespace callsign::worker
