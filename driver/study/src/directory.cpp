#include "directory.hpp"

#include "bounds.hpp"
#include "change_log.hpp"
#include "directory/directory_lock.hpp"
#include "os/draft_file.hpp"
#include "os/file.hpp"
#include "os/memory.hpp"

#include <fmt/core.h>

namespace callsign::driver {
namespace {

namespace fs = std::filesystem;
using Writer = DirectoryLock::Writer;

fs::path journal_of(fs::path database) { return database += "-journal"; }

void copy_whole(const fs::path& from, const fs::path& to, bool durable) {
  const os::Descriptor source = os::open_for_reading(from);
  os::DraftFile copy(to, os::DraftFile::Access::inherited);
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

/// Reads a temporary copy of the database, in which SQLite rolls back any unfinished commit.
StudyContents recover(const StudyDirectory& directory) {
  const os::TemporaryDirectory scratch;
  copy_database(directory.database(), scratch.path() / "study.db", false);
  Sqlite database(scratch.path() / "study.db", directory.name(), false);
  return read_contents(database, directory.name());
}

StudyContents read_snapshot(const StudyDirectory& directory) {
  Sqlite snapshot(directory.snapshot(), directory.name(), true);
  return read_contents(snapshot, directory.name());
}

StudyContents read_once(const StudyDirectory& directory) {
  const Writer writer = DirectoryLock::writer_of(directory.path);
  const bool is_live = writer == Writer::alive;
  // Open the log first, so that the snapshot is at least as new as the log's start.
  ChangeLogReader log(directory.path);
  StudyContents contents;
  const auto replay = [&] {
    return log.replay(contents.serial,
                      [&](Changes&& changes) { std::move(changes).apply_to(contents); });
  };
  // Format 1 has no log, so after a kill only its database has everything.
  const bool snapshot_will_do =
      fs::exists(directory.snapshot()) &&
      (log.exists() || writer != Writer::dead || !fs::exists(directory.database()));
  contents = snapshot_will_do ? read_snapshot(directory) : StudyContents();
  if (!(snapshot_will_do && replay()) && !is_live) {
    contents = recover(directory);
    if (!replay()) {
      throw BadFile(directory.name() + " is damaged: its database is older than its log");
    }
  }
  for (Entry& entry : contents.entries) {
    if (entry.trial.state == TrialState::running && !is_live) {
      entry.trial.state = TrialState::pending;
    }
  }
  return contents;
}

}  // namespace

fs::path StudyDirectory::result(std::uint64_t trial) const {
  return path / "results" / fmt::format("{}.safetensors", trial);
}

void StudyDirectory::create() const {
  if (fs::exists(path) && !fs::is_directory(path)) {
    throw BadFile(fmt::format("{} is a file, and a study is a directory", path.string()));
  }
  for (const fs::path& own : {checkpoints().folder(), result(0).parent_path(), snapshot()}) {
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
  // On a file system without unnamed files, a killed writer leaves temporary files.
  for (const fs::path& folder : {path, checkpoints().folder(), result(0).parent_path()}) {
    std::error_code ignored;
    for (const fs::directory_entry& entry : fs::directory_iterator(folder, ignored)) {
      if (entry.path().filename().string().starts_with(os::DraftFile::prefix)) {
        fs::remove(entry, ignored);
      }
    }
  }
}

void StudyDirectory::publish_snapshot() const { copy_whole(database(), snapshot(), true); }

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
