#include "study/directory.hpp"

#include "bounds.hpp"
#include "os/draft_file.hpp"
#include "os/file.hpp"
#include "os/memory.hpp"
#include "study/database.hpp"
#include "study/lock.hpp"

#include <fmt/core.h>

namespace callsign::driver {
namespace {

namespace fs = std::filesystem;
using Writer = StudyLock::Glance::Writer;

fs::path journal_of(fs::path database) { return database += "-journal"; }

void copy_whole(const fs::path& from, const fs::path& to, bool durable) {
  const os::Descriptor source = os::open_for_reading(from);
  os::DraftFile copy(to, os::DraftFile::Access::customary);
  const std::size_t size = os::file_size(source.get());
  for (std::string piece; os::read_some(source.get(), piece); piece.clear()) {
    copy.write(piece);
  }
  if (copy.position() < size) {
    throw BadFile(fmt::format("cannot read all of {}", from.string()));
  }
  copy.replace(durable);
}

void copy_database(const fs::path& from, const fs::path& to, bool durable) {
  copy_whole(from, to, durable);
  if (fs::exists(journal_of(from))) {
    copy_whole(journal_of(from), journal_of(to), durable);
  }
}

/// SQLite rolls an unfinished commit back, in a copy.
StudyContents recover(const StudyDirectory& directory) {
  const os::TemporaryDirectory scratch;
  copy_database(directory.database(), scratch.path() / "study.db", false);
  Sqlite database(scratch.path() / "study.db", directory.name(), false);
  return read_contents(database, directory.name());
}

StudyContents read_once(const StudyDirectory& directory) {
  const StudyLock::Glance before = StudyLock::glance(directory.path);
  const bool has_snapshot = fs::exists(directory.snapshot());
  StudyContents contents;
  bool is_live = before.writer == Writer::alive;
  if (!is_live && fs::exists(directory.database()) &&
      (before.writer == Writer::dead || !has_snapshot)) {
    const auto changed_at = fs::last_write_time(directory.database());
    contents = recover(directory);
    is_live = StudyLock::glance(directory.path).text != before.text ||
              fs::last_write_time(directory.database()) != changed_at;
  }
  if (has_snapshot && (is_live || contents.definition.empty())) {
    Sqlite snapshot(directory.snapshot(), directory.name(), true);
    contents = read_contents(snapshot, directory.name());
  }
  for (Entry& entry : contents.entries) {
    if (entry.trial.state == TrialState::running && !is_live) {
      entry.trial.state = TrialState::pending;
    }
  }
  return contents;
}

}  // namespace

fs::path StudyDirectory::checkpoint(std::uint64_t trial) const {
  return path / "checkpoints" / fmt::format("{}.safetensors", trial);
}

fs::path StudyDirectory::result(std::uint64_t trial) const {
  return path / "results" / fmt::format("{}.safetensors", trial);
}

void StudyDirectory::create() const {
  if (fs::exists(path) && !fs::is_directory(path)) {
    throw BadFile(fmt::format("{} is a file, and a study is a directory", path.string()));
  }
  for (const fs::path& own : {checkpoint(0).parent_path(), result(0).parent_path(), snapshot()}) {
    if (fs::exists(own) && !fs::exists(database())) {
      throw BadFile(fmt::format(
          "{} has no study.db, and a new study would write over its {}; give another directory",
          path.string(), own.filename().string()));
    }
  }
  fs::create_directories(path);
}

void StudyDirectory::fence() const {
  if (fs::exists(database())) {
    copy_database(database(), database(), true);
  }
  // Where a file system has no unnamed files, a kill leaves drafts.
  for (const fs::path& folder : {path, checkpoint(0).parent_path(), result(0).parent_path()}) {
    std::error_code ignored;
    for (const fs::directory_entry& entry : fs::directory_iterator(folder, ignored)) {
      if (entry.path().filename().string().starts_with(os::DraftFile::prefix)) {
        fs::remove(entry, ignored);
      }
    }
  }
}

void StudyDirectory::publish_snapshot(bool durable) const {
  copy_whole(database(), snapshot(), durable);
}

void StudyDirectory::remove_checkpoints_but(
    const std::function<bool(std::uint64_t)>& is_wanted) const {
  std::error_code ignored;
  for (const fs::directory_entry& entry :
       fs::directory_iterator(checkpoint(0).parent_path(), ignored)) {
    const std::uint64_t trial = std::strtoull(entry.path().filename().c_str(), nullptr, 10);
    if (entry.path() == checkpoint(trial) && !is_wanted(trial)) {
      fs::remove(entry, ignored);
    }
  }
}

StudyContents StudyDirectory::read() const {
  if (std::error_code ignored;
      !fs::exists(database(), ignored) && !fs::exists(snapshot(), ignored)) {
    throw BadFile(fmt::format("there is no study in {}", path.string()));
  }
  // On a network file system, a snapshot that is replaced can vanish under its reader.
  constexpr int most_tries = 4;
  for (int tries = 1;; ++tries) {
    try {
      StudyContents contents = read_once(*this);
      if (contents.definition.empty()) {
        throw BadFile(fmt::format("{} has no trials yet", name()));
      }
      return contents;
    } catch (const std::exception& error) {
      if (tries == most_tries) {
        throw BadFile(error.what());
      }
      std::this_thread::sleep_for(bounds::tick);
    }
  }
}

}  // namespace callsign::driver
