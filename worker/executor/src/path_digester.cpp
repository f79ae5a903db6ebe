#include "path_digester.hpp"

#include "bounds.hpp"
#include "os/file.hpp"
#include "os/host.hpp"

#include <callsign/error.hpp>

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

namespace callsign::worker {
namespace {

[[noreturn]] void refuse_path(const std::filesystem::path& path, const std::string& problem) {
  throw BadFile(fmt::format("cannot read {}: {}", path.string(), problem));
}

std::string digest_of_contents(const std::filesystem::path& path) {
  const os::Descriptor file = os::open_for_reading(path);
  std::vector<std::byte> block(256 * kibibyte);
  WideChecksum contents;
  while (const ssize_t size = ::read(file.get(), block.data(), block.size())) {
    if (size < 0 && errno != EINTR) {
      refuse_path(path, std::strerror(errno));
    }
    contents.add(std::span(block).first(static_cast<std::size_t>(std::max<ssize_t>(size, 0))));
  }
  return contents.hex();
}

/// A function may expand `~` in a path, or match it as a pattern in the folder before that.
std::filesystem::path path_meant_by(const std::filesystem::path& path) {
  const std::string& text = path.native();
  if (const std::string home = os::environment("HOME").value_or("");
      text.starts_with("~/") && home.starts_with('/')) {
    return home + text.substr(1);
  }
  const std::size_t wildcard = text.find_first_of("*?[");
  if (wildcard == std::string::npos) {
    return path;
  }
  const std::size_t slash = text.rfind('/', wildcard);
  return slash == std::string::npos ? "." : text.substr(0, slash + 1);
}

}  // namespace

PathDigester::Digests PathDigester::digest(const std::set<std::string>& paths,
                                           const std::vector<std::string>& defaults) {
  if (paths.empty() && defaults.empty()) {
    return {};
  }
  if (known_.size() > bounds::max_keyed_files) {
    known_.clear();
  }
  Walk walk;
  std::ranges::for_each(paths, [&](const std::string& path) { add(path, walk); });
  std::ranges::for_each(defaults, [&](const std::string& path) { add(path, walk); });
  // A checksum alone could be turned back into the contents of a short file.
  return {callsign::digest({walk.contents.hex()}), walk.stamps.hex()};
}

void PathDigester::add(const std::filesystem::path& path, Walk& walk) {
  if (++walk.files > bounds::max_keyed_files) {
    throw LimitExceeded(fmt::format("its paths hold more than {} files", bounds::max_keyed_files));
  }
  struct stat status {};
  if (::stat(path.c_str(), &status) != 0) {
    if (errno != ENOENT && errno != ENOTDIR && errno != ELOOP) {
      refuse_path(path, std::strerror(errno));
    }
    walk.contents.add_text("absent");
    if (const std::filesystem::path meant = path_meant_by(path); meant != path) {
      add(meant, walk);
    }
  } else if (S_ISDIR(status.st_mode)) {
    add_folder(path, {status.st_dev, status.st_ino}, walk);
  } else if (S_ISREG(status.st_mode)) {
    add_file(path, status, walk);
  } else {
    refuse_path(path, "it is a pipe or a device");
  }
}

void PathDigester::add_folder(const std::filesystem::path& path, FileId id, Walk& walk) {
  walk.contents.add_text("folder");
  // A link may lead back to a folder above it.
  if (!walk.open_folders.insert(id).second) {
    return;
  }
  std::vector<std::filesystem::path> entries;
  std::error_code error;
  for (std::filesystem::directory_iterator next(path, error), end; !error && next != end;
       next.increment(error)) {
    entries.push_back(next->path());
  }
  if (error) {
    refuse_path(path, error.message());
  }
  std::ranges::sort(entries);
  walk.contents.add_number(entries.size());
  for (const std::filesystem::path& entry : entries) {
    walk.contents.add_text(entry.filename().native());
    add(entry, walk);
  }
  walk.open_folders.erase(id);
}

void PathDigester::add_file(const std::filesystem::path& path, const struct stat& status,
                            Walk& walk) {
  // File systems keep coarse times, so a second write that soon may leave the stamp as it is.
  constexpr std::time_t settling_seconds = 3;
  const bool has_settled = std::time(nullptr) - status.st_ctim.tv_sec >= settling_seconds;
  const std::string stamp =
      fmt::format("{} {} {}.{} {}.{}", status.st_ino, status.st_size, status.st_mtim.tv_sec,
                  status.st_mtim.tv_nsec, status.st_ctim.tv_sec, status.st_ctim.tv_nsec);
  Known& known = known_[{status.st_dev, status.st_ino}];
  if (known.stamp != stamp) {
    known = {has_settled ? stamp : "", digest_of_contents(path)};
  }
  walk.contents.add_text(known.digest);
  walk.stamps.add_text(stamp);
}

}  // namespace callsign::worker
