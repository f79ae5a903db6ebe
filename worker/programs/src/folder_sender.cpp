#include "folder_sender.hpp"

#include "save_pattern.hpp"

#include <algorithm>
#include <csignal>

namespace callsign::worker {
namespace {

/// One report or save proves nothing: a program may print or store its settings before it loads.
constexpr std::uint64_t enough_progress = 2;

/// Whether `now` has a newer version of the largest non-log file in `before`, which is most likely
/// the program's state.
bool replaces_main_file(const files::FolderVersion& now, const files::FolderVersion& before) {
  const auto rank = [](const auto& entry) {
    const files::Listed& listed = entry.second.listed;
    return std::tuple(listed.type == std::filesystem::file_type::regular,
                      !is_named_as_log(entry.first), listed.size);
  };
  const auto largest = std::ranges::max_element(
      before.entries, [&](const auto& a, const auto& b) { return rank(a) < rank(b); });
  return largest == before.entries.end() ||
         std::ranges::any_of(now.entries, [&](const auto& entry) {
           const auto old = before.entries.find(entry.first);
           return series_of(entry.first) == series_of(largest->first) &&
                  (old == before.entries.end() || old->second.pieces != entry.second.pieces);
         });
}

bool lacks_a_file(const files::FolderVersion& now, const files::FolderVersion& before) {
  return std::ranges::any_of(before.entries,
                             [&](const auto& entry) { return !now.entries.contains(entry.first); });
}

}  // namespace

FolderSender::FolderSender(TaskContext& task) : task_(task) {
  if (const std::optional<files::Checkpoint> saved = task.restore()) {
    if (!files::FolderCheckpoint::is_one(saved->state)) {
      throw BadFile("the checkpoint is not a program's");
    }
    restored_ = files::FolderCheckpoint::from_value(saved->state);
    versions_ = {restored_.newest, restored_.previous};
    held_ = restored_.piece_names();
    // A checkpoint from a study of format 1 has one version, and lacks this note.
    can_fall_back_ = restored_.newest.notes.find("attempt") != nullptr;
  }
}

bool FolderSender::is_past_start() const {
  return !can_fall_back_ || std::max(saves_, reports_) >= enough_progress;
}

bool FolderSender::read(const std::filesystem::path& folder, const files::Listing& listing) {
  update_ = {};
  try {
    update_.newest =
        files::FolderVersion::read(folder, listing, versions_.newest, held_, update_.pieces);
    return true;
  } catch (const BadFile&) {
    return false;
  }
}

void FolderSender::send(Dict notes, Change change) {
  files::FolderCheckpoint update = std::exchange(update_, {});
  if (replaces_main_file(update.newest, start())) {
    saves_ += enough_progress;
  } else if (!change.is_only_logs) {
    ++saves_;
  }
  const bool has_saved = saves_ >= enough_progress || (saves_ > 0 && change.is_at_exit);
  is_holding_back_ = !has_saved && (has_fallen_back_ || lacks_a_file(update.newest, start()));
  if (is_holding_back_) {
    return;
  }
  const bool moves_on = is_past_start() && !change.is_only_logs;
  // The last attempt that is known to have made progress.
  notes.set("attempt", is_past_start() ? task_.attempt() : restored_.newest.notes.at("attempt"));
  const Value* was_at_exit = moves_on ? nullptr : versions_.newest.notes.find("at_exit");
  notes.set("at_exit", was_at_exit != nullptr ? *was_at_exit : Value(change.is_at_exit));
  update.newest.notes = std::move(notes);
  update.previous = moves_on ? versions_.newest : versions_.previous;
  task_.checkpoint_folder(update.to_value());
  held_ = update.piece_names();
  versions_ = {std::move(update.newest), std::move(update.previous)};
}

bool FolderSender::prepare_rerun(const os::ExitStatus& status) {
  if (is_past_start()) {
    return false;
  }
  const Dict& notes = restored_.newest.notes;
  // Don't blame the checkpoint for an outside kill, unless an earlier attempt also got no further.
  const int signal = status.signal != 0 ? status.signal : status.code - 128;
  if ((signal == SIGKILL || signal == SIGTERM) &&
      task_.attempt() < notes.at("attempt").as<std::uint64_t>() + 2) {
    return false;
  }
  saves_ = reports_ = 0;
  is_holding_back_ = false;
  // A save made at exit gets a second try: it is seldom bad, and may be the only one.
  if (!std::exchange(may_try_again_, false) || notes.at("at_exit") != Value(true)) {
    versions_.newest = versions_.previous;
    can_fall_back_ = false;
    has_fallen_back_ = true;
  }
  return true;
}

}  // namespace callsign::worker
