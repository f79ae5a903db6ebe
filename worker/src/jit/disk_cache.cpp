#include "jit/disk_cache.hpp"

#include "os/file.hpp"
#include "os/host.hpp"
#include "text/digest.hpp"

#include <callsign/error.hpp>

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <vector>

namespace callsign::worker {
namespace {

namespace fs = std::filesystem;

/// An entry is this line, with the digest of its key and contents, and then the contents.
std::string header_for(const std::string& key, std::string_view contents) {
  return "callsign-cache-1 " + digest({key, contents}) + "\n";
}

/// Held while an entry is made. The kernel releases it if its holder dies.
class EntryLock {
 public:
  explicit EntryLock(fs::path path) : path_(std::move(path)) {
    // A lock on a file that its last holder has removed excludes nobody, so it is taken again.
    struct stat status {};
    do {
      file_ =
          os::Descriptor(::open(path_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR));
    } while (file_ && TEMP_FAILURE_RETRY(::flock(file_.get(), LOCK_EX)) == 0 &&
             ::fstat(file_.get(), &status) == 0 && status.st_nlink == 0);
  }
  EntryLock(const EntryLock&) = delete;
  EntryLock& operator=(const EntryLock&) = delete;
  ~EntryLock() { ::unlink(path_.c_str()); }

 private:
  fs::path path_;
  os::Descriptor file_;
};

}  // namespace

fs::path DiskCache::default_directory() {
  const fs::path user_cache =
      os::environment("XDG_CACHE_HOME").value_or(os::home_directory() / ".cache");
  return fs::absolute(os::environment("CALLSIGN_CACHE").value_or(user_cache / "callsign"));
}

DiskCache::DiskCache(const fs::path& directory, std::uint64_t max_bytes)
    : entries_(directory / "code"), max_bytes_(max_bytes) {
  for (const fs::path& level : {directory, entries_}) {
    os::make_private_directory(level);
    os::require_private(level);
  }
}

DiskCache::Found DiskCache::get_or_make(const std::string& key,
                                        const std::function<std::string()>& make) const {
  if (std::optional<std::string> contents = read(key)) {
    return {std::move(*contents), false};
  }
  const EntryLock lock(entries_ / (key + ".lock"));
  if (std::optional<std::string> contents = read(key)) {
    return {std::move(*contents), false};
  }
  std::string contents = make();
  write(key, contents);
  return {std::move(contents), true};
}

std::optional<std::string> DiskCache::read(const std::string& key) const {
  std::string entry;
  try {
    entry = os::read_file(entries_ / key, bounds::max_cache_bytes);
  } catch (const BadFile&) {
    return std::nullopt;
  }
  const std::size_t start = entry.find('\n') + 1;
  if (entry.compare(0, start, header_for(key, std::string_view(entry).substr(start))) != 0) {
    return std::nullopt;
  }
  // The time of change serves as the time of last use.
  ::utimensat(AT_FDCWD, (entries_ / key).c_str(), nullptr, 0);
  return entry.substr(start);
}

void DiskCache::write(const std::string& key, const std::string& contents) const {
  try {
    os::replace_file(entries_ / key, header_for(key, contents) + contents);
    evict();
  } catch (const std::system_error&) {
    return;  // Read-only or full: the entry is made again next time.
  }
}

void DiskCache::evict() const {
  std::vector<std::tuple<fs::file_time_type, std::uint64_t, fs::path>> files;
  for (const fs::directory_entry& entry : fs::directory_iterator(entries_)) {
    std::error_code error;
    const std::uint64_t size = entry.file_size(error);
    if (!error && size > 0) {
      files.emplace_back(entry.last_write_time(error), size, entry.path());
    }
  }
  std::sort(files.rbegin(), files.rend());
  std::uint64_t total = 0;
  for (const auto& [used, size, path] : files) {
    total += size;
    if (total > max_bytes_) {
      ::unlink(path.c_str());
    }
  }
}

}  // namespace callsign::worker
