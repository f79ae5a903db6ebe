#include "os/file.hpp"

#include "os/draft_file.hpp"
#include "os/host.hpp"
#include "os/process_table.hpp"
#include "text/digest.hpp"

#include <callsign/error.hpp>

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <ctime>

namespace callsign::os {
namespace {

namespace fs = std::filesystem;

/// NFS gives ESTALE for a file that another host has just replaced.
constexpr int most_stale_tries = 3;

/// Tags a directory's prefix with this host and boot. On NFS and Lustre, other hosts don't see a
/// lock on a directory, so only this host can tell whether it is abandoned.
std::string with_host_mark(const std::string& prefix) {
  return prefix + digest({host_name(), boot_identity()}).substr(0, 8) + "-";
}

Descriptor open_directory(const fs::path& path) {
  return Descriptor(::open(path.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
}

}  // namespace

Descriptor open_for_reading(const fs::path& path) {
  Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  for (int tries = 1; !file && errno == ESTALE && tries < most_stale_tries; ++tries) {
    file = Descriptor(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  }
  if (!file) {
    throw BadFile(fmt::format("cannot read {}: {}", path.string(), std::strerror(errno)));
  }
  if (struct stat status{}; ::fstat(file.get(), &status) == 0 && S_ISDIR(status.st_mode)) {
    throw BadFile(fmt::format("cannot read {}: it is a directory", path.string()));
  }
  return file;
}

std::string read_file(const fs::path& path, std::size_t max_bytes) {
  std::string contents;
  for (int tries = 1;; ++tries) {
    const Descriptor file = open_for_reading(path);
    try {
      while (contents.size() <= max_bytes && read_some(file.get(), contents)) {
      }
      break;
    } catch (const std::system_error& error) {
      if (error.code().value() != ESTALE || tries == most_stale_tries) {
        throw BadFile(fmt::format("cannot read {}: {}", path.string(), error.code().message()));
      }
      contents.clear();
    }
  }
  if (contents.size() > max_bytes) {
    throw BadFile(fmt::format("{} is longer than the limit of {} bytes", path.string(), max_bytes));
  }
  return contents;
}

void replace_file(const fs::path& path, std::string_view contents) {
  DraftFile draft(path, DraftFile::Access::owner);
  draft.write(contents);
  draft.replace(false);
}

void create_file_once(const fs::path& path, std::string_view contents) {
  DraftFile draft(path, DraftFile::Access::owner);
  draft.write(contents);
  draft.publish_unless_present();
}

std::vector<fs::path> entries_of(const fs::path& folder) {
  std::vector<fs::path> entries;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    entries.push_back(entry->path());
  }
  return entries;
}

std::uint64_t bytes_below(const fs::path& path) {
  std::error_code error;
  const fs::file_status status = fs::symlink_status(path, error);
  std::uint64_t bytes = fs::is_regular_file(status) ? fs::file_size(path, error) : 0;
  for (const fs::path& entry :
       fs::is_directory(status) ? entries_of(path) : std::vector<fs::path>()) {
    bytes += bytes_below(entry);
  }
  return error ? 0 : bytes;
}

void sync_to_disk(const fs::path& path) {
  const Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  // Some file systems can't sync a folder.
  if (!file || (::fsync(file.get()) < 0 && errno != EINVAL)) {
    throw_errno("write " + path.string());
  }
}

void remove_oldest(const fs::path& folder, std::size_t count,
                   const std::function<bool(const fs::path&)>& is_spare) {
  std::error_code ignored;
  std::vector<std::pair<fs::file_time_type, fs::path>> spare;
  for (const fs::path& entry : entries_of(folder)) {
    if (is_spare(entry)) {
      spare.emplace_back(fs::last_write_time(entry, ignored), entry);
    }
  }
  std::sort(spare.rbegin(), spare.rend());
  for (std::size_t at = count; at < spare.size(); ++at) {
    fs::remove(spare[at].second, ignored);
  }
}

bool make_private_directory(const fs::path& path) {
  std::error_code error;
  const fs::path directory = path.has_filename() ? path : path.parent_path();
  fs::create_directories(directory.parent_path(), error);
  return ::mkdir(directory.c_str(), S_IRWXU) == 0 ||
         (errno == EEXIST && fs::is_directory(directory, error));
}

void require_private(const fs::path& path) {
  struct stat status {};
  if (::stat(path.c_str(), &status) < 0) {
    return;
  }
  if (status.st_uid != ::geteuid() && status.st_uid != 0) {
    throw BadFile(
        fmt::format("{} belongs to another user; choose a directory of your own", path.string()));
  }
  if ((status.st_mode & (S_IWGRP | S_IWOTH)) != 0) {
    throw BadFile(
        fmt::format("other users can write to {}; close it with chmod 700", path.string()));
  }
}

fs::path scratch_directory() { return environment("TMPDIR").value_or("/var/tmp"); }

Descriptor make_unnamed_file(const fs::path& directory) {
  Descriptor file(::open(directory.c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, S_IRUSR | S_IWUSR));
  if (!file) {
    // Not every file system has O_TMPFILE.
    std::string name = directory / "callsign-spill-XXXXXX";
    file = Descriptor(checked(::mkostemp(name.data(), O_CLOEXEC), "make a file"));
    ::unlink(name.c_str());
  }
  return file;
}

TemporaryDirectory::TemporaryDirectory(const std::string& prefix) {
  const fs::path parent = fs::absolute(fs::temp_directory_path());
  std::string name = parent / (prefix + "XXXXXX");
  if (::mkdtemp(name.data()) == nullptr) {
    throw_errno("make a directory in " + parent.string());
  }
  path_ = name;
}

TemporaryDirectory::~TemporaryDirectory() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

LockedDirectory::LockedDirectory(const std::string& prefix)
    : directory_(with_host_mark(prefix)), lock_(open_directory(path())) {
  ::flock(lock_.get(), LOCK_EX | LOCK_NB);
}

void LockedDirectory::remove_abandoned(const std::string& prefix) {
  // Skip new directories, whose owners may not have locked them yet.
  constexpr std::time_t least_age_seconds = 10;
  const std::string start = with_host_mark(prefix);
  std::error_code ignored;
  for (const fs::path& entry : entries_of(fs::temp_directory_path(ignored))) {
    const Descriptor other =
        entry.filename().string().starts_with(start) ? open_directory(entry) : Descriptor();
    struct stat status {};
    if (other && ::fstat(other.get(), &status) == 0 && status.st_uid == ::geteuid() &&
        std::time(nullptr) - status.st_mtime > least_age_seconds &&
        ::flock(other.get(), LOCK_EX | LOCK_NB) == 0) {
      fs::remove_all(entry, ignored);
    }
  }
}

}  // namespace callsign::os
