#include "jit/framework_caches.hpp"

#include "os/file.hpp"

#include <callsign/error.hpp>

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <algorithm>

namespace callsign::worker {
namespace {

namespace fs = std::filesystem;

/// Executors change these folders concurrently, so an error just ends the count early.
FrameworkCache measure(const fs::path& folder) {
  FrameworkCache cache{folder, 0, 0};
  std::error_code error;
  for (fs::recursive_directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    struct stat status {};
    if (::lstat(entry->path().c_str(), &status) == 0 && S_ISREG(status.st_mode)) {
      cache.bytes += static_cast<std::uint64_t>(status.st_size);
      cache.used_at = std::max({cache.used_at, status.st_atime, status.st_mtime});
    }
  }
  return cache;
}

}  // namespace

std::vector<FrameworkCache> FrameworkCache::find(const fs::path& directory) {
  std::vector<FrameworkCache> caches;
  for (const fs::path& cpu : os::entries_of(directory / "python")) {
    for (const fs::path& folder : os::entries_of(cpu)) {
      std::error_code ignored;
      const bool is_ours = fs::is_directory(fs::symlink_status(folder, ignored)) &&
                           (folder.filename() == "jax" || fs::exists(folder / "lock", ignored));
      if (FrameworkCache cache = is_ours ? measure(folder) : FrameworkCache(); cache.bytes > 0) {
        caches.push_back(std::move(cache));
      }
    }
  }
  return caches;
}

bool FrameworkCache::remove() const {
  const os::Descriptor lock(::open((folder / "lock").c_str(), O_RDWR | O_CLOEXEC));
  if (lock && ::flock(lock.get(), LOCK_EX | LOCK_NB) != 0) {
    return false;
  }
  // Keep JAX's folder itself, since a running JAX doesn't recreate it.
  for (const fs::path& path : is_of_jax() ? os::entries_of(folder) : std::vector{folder}) {
    std::error_code error;
    fs::remove_all(path, error);
    if (error) {
      throw BadFile(fmt::format("cannot remove {}: {}", path.string(), error.message()));
    }
  }
  return true;
}

}  // namespace callsign::worker
