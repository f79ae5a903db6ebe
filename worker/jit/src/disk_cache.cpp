#include "jit/disk_cache.hpp"

#include "os/draft_file.hpp"
#include "os/file.hpp"
#include "os/host.hpp"
#include "text/digest.hpp"
#include "text/number.hpp"

#include <callsign/error.hpp>

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <thread>

namespace callsign::worker {
namespace {

namespace fs = std::filesystem;

/// An entry's file holds this header line, a line with the label, and then the contents.
std::string header_for(const std::string& key, std::string_view label_and_contents) {
  return "callsign-cache-1 " + digest({key, label_and_contents}) + "\n";
}

bool is_key(std::string_view name) {
  return name.size() == digest_length &&
         name.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

/// A file lock, held while an entry is made. The kernel releases it if its holder dies. If locking
/// fails, writers race, which is also safe.
class EntryLock {
 public:
  EntryLock(fs::path path, Duration patience) : path_(std::move(path)) {
    const Time deadline = Clock::now() + patience;
    std::chrono::microseconds pause{200};
    while (is_taken_by_another() && Clock::now() < deadline) {
      std::this_thread::sleep_for(pause);
      pause = std::min(pause * 3 / 2, std::chrono::microseconds(10'000));
    }
  }
  EntryLock(const EntryLock&) = delete;
  EntryLock& operator=(const EntryLock&) = delete;
  ~EntryLock() {
    if (file_) {
      ::unlink(path_.c_str());
    }
  }

 private:
  bool is_taken_by_another() {
    os::Descriptor file(::open(path_.c_str(), O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600));
    if (file && ::flock(file.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
      return true;
    }
    // A lock on a file that its last holder has removed excludes nobody.
    struct stat opened {};
    struct stat named {};
    if (file && (::fstat(file.get(), &opened) != 0 || ::stat(path_.c_str(), &named) != 0 ||
                 opened.st_ino != named.st_ino)) {
      return true;
    }
    file_ = std::move(file);
    return false;
  }

  fs::path path_;
  os::Descriptor file_;
};

}  // namespace

CacheSettings cache_from_environment() {
  const fs::path user_cache =
      os::environment("XDG_CACHE_HOME").value_or(os::home_directory() / ".cache");
  CacheSettings settings{
      fs::absolute(os::environment("CALLSIGN_CACHE").value_or(user_cache / "callsign"))};
  if (const std::optional<std::string> text = os::environment("CALLSIGN_CACHE_MIB")) {
    std::uint32_t count = 0;
    if (!read_number(*text, count)) {
      throw BadOption(fmt::format("CALLSIGN_CACHE_MIB must be a whole number, not '{}'", *text));
    }
    settings.max_bytes = count * mebibyte;
  }
  return settings;
}

DiskCache::DiskCache(CacheSettings settings)
    : entries_(settings.directory / "code"), max_bytes_(settings.max_bytes) {
  for (const fs::path& level : {std::move(settings.directory), entries_}) {
    os::make_private_directory(level);
    os::require_private(level);
  }
}

std::optional<std::string> DiskCache::find(const std::string& key) const {
  std::optional<Stored> stored = read(key);
  if (!stored) {
    return std::nullopt;
  }
  // The modification time records the last use.
  ::utimensat(AT_FDCWD, (entries_ / key).c_str(), nullptr, 0);
  return std::move(stored->contents);
}

DiskCache::Found DiskCache::get_or_make(const std::string& key, const std::string& label,
                                        Duration patience,
                                        const std::function<std::string()>& make) const {
  if (std::optional<std::string> contents = find(key)) {
    return {std::move(*contents), false};
  }
  const EntryLock lock(entries_ / (key + ".lock"), patience);
  if (std::optional<std::string> contents = find(key)) {
    return {std::move(*contents), false};
  }
  Stored stored{label, make()};
  std::ranges::replace(stored.label, '\n', ' ');
  write(key, stored);
  evict();
  return {std::move(stored.contents), true};
}

void DiskCache::update(const std::string& key,
                       const std::function<std::string(const std::string&)>& change) const {
  const EntryLock lock(entries_ / (key + ".lock"), std::chrono::seconds(10));
  write(key, {"", change(read(key).value_or(Stored()).contents)});
}

std::optional<DiskCache::Stored> DiskCache::read(const std::string& key) const {
  // Check the open file, not the path: anyone who can write a parent folder could swap ours.
  const os::Descriptor file(::open((entries_ / key).c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  struct stat status {};
  if (!file || ::fstat(file.get(), &status) != 0 || !S_ISREG(status.st_mode) ||
      (status.st_uid != ::geteuid() && status.st_uid != 0) ||
      (status.st_mode & (S_IWGRP | S_IWOTH)) != 0 ||
      static_cast<std::size_t>(status.st_size) > bounds::max_compiled_bytes + mebibyte) {
    return std::nullopt;
  }
  std::string entry;
  try {
    while (os::read_some(file.get(), entry)) {
    }
  } catch (const std::system_error&) {
    return std::nullopt;
  }
  const std::size_t label = entry.find('\n') + 1;
  const std::size_t contents = entry.find('\n', label) + 1;
  if (contents == 0 ||
      entry.compare(0, label, header_for(key, std::string_view(entry).substr(label))) != 0) {
    return std::nullopt;
  }
  return Stored{entry.substr(label, contents - label - 1), entry.substr(contents)};
}

void DiskCache::write(const std::string& key, const Stored& stored) const {
  const std::string rest = stored.label + "\n" + stored.contents;
  try {
    os::replace_file(entries_ / key, header_for(key, rest) + rest);
  } catch (const std::system_error&) {
    return;  // Read-only or full: the entry is made again next time.
  }
}

std::vector<DiskCache::Entry> DiskCache::scan() const {
  constexpr std::time_t seconds_to_write = 3600;
  std::vector<std::tuple<std::time_t, long, std::string, std::uint64_t>> found;
  std::error_code error;
  for (fs::directory_iterator file(entries_, error), end; !error && file != end;
       file.increment(error)) {
    const fs::path& path = file->path();
    const std::string name = path.filename();
    struct stat status {};
    if (::lstat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) {
      continue;
    }
    const bool is_old = std::time(nullptr) - status.st_mtime > seconds_to_write;
    if (is_key(name)) {
      found.emplace_back(status.st_mtim.tv_sec, status.st_mtim.tv_nsec, name, status.st_size);
    } else if (is_old && name.ends_with(".lock") && is_key(path.stem().string())) {
      const EntryLock removed_unless_held(path, {});
    } else if (is_old && name.starts_with(os::DraftFile::prefix)) {
      ::unlink(path.c_str());
    }
  }
  std::sort(found.rbegin(), found.rend());
  std::vector<Entry> entries;
  entries.reserve(found.size());
  for (auto& [seconds, nanoseconds, key, bytes] : found) {
    entries.push_back({std::move(key), bytes, seconds});
  }
  return entries;
}

void DiskCache::evict() const {
  std::uint64_t bytes = 0;
  std::size_t count = 0;
  for (const Entry& entry : scan()) {
    // An entry larger than the whole cache is evicted without displacing others.
    bytes += entry.bytes <= max_bytes_ ? entry.bytes : 0;
    if (std::max(bytes, entry.bytes) > max_bytes_ || ++count > bounds::max_cache_entries) {
      ::unlink((entries_ / entry.key).c_str());
    }
  }
}

std::vector<DiskCache::Entry> DiskCache::list() const {
  std::vector<Entry> entries = scan();
  for (Entry& entry : entries) {
    if (std::optional<Stored> stored = read(entry.key)) {
      entry.label = std::move(stored->label);
    }
  }
  return entries;
}

std::uint64_t DiskCache::bytes() const {
  std::uint64_t total = 0;
  for (const Entry& entry : scan()) {
    total += entry.bytes;
  }
  return total;
}

std::uint64_t DiskCache::clear() const {
  std::uint64_t bytes = 0;
  for (const Entry& entry : scan()) {
    const fs::path path = entries_ / entry.key;
    if (::unlink(path.c_str()) != 0 && errno != ENOENT) {
      throw BadFile(fmt::format("cannot remove {}: {}", path.string(), std::strerror(errno)));
    }
    bytes += entry.bytes;
  }
  return bytes;
}

}  // namespace callsign::worker
