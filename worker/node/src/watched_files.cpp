#include "watched_files.hpp"

#include "os/file.hpp"
#include "text/digest.hpp"

#include <fmt/core.h>
#include <sys/stat.h>

namespace callsign::worker {
namespace {

/// Empty unless the file was last written well before `time`: file systems keep coarse times.
std::string stamp_of(const std::string& path, std::time_t time) {
  struct stat status {};
  return ::stat(path.c_str(), &status) != 0 || status.st_ctime >= time - 2
             ? ""
             : fmt::format("{} {} {}", status.st_ino, status.st_size, status.st_ctime);
}

}  // namespace

void WatchedFiles::add(const FileDigests& files, std::time_t read_from) {
  for (const auto& [path, digest] : files) {
    files_[path] = {digest, stamp_of(path, read_from)};
  }
}

Words WatchedFiles::changed() {
  Words paths;
  for (auto& [path, file] : files_) {
    if (const std::string stamp = stamp_of(path, std::time(nullptr));
        stamp.empty() || stamp != file.stamp) {
      file.stamp = stamp;
      try {
        file.has_changed = digest({os::read_file(path, bounds::max_compiled_bytes)}) != file.digest;
      } catch (const BadFile&) {
        file.has_changed = true;
      }
    }
    if (file.has_changed) {
      paths.push_back(path);
    }
  }
  return paths;
}

}  // namespace callsign::worker
