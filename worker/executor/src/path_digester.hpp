#pragma once

#include "text/digest.hpp"

#include <sys/stat.h>

#include <filesystem>
#include <map>
#include <set>

namespace callsign::worker {

/// Digests the files and folders behind a cached call's paths. A file is read again only if it may
/// have changed.
class PathDigester {
 public:
  struct Digests {
    /// Of the contents, and the names inside folders. Empty if there are no paths.
    std::string contents{};
    /// Changes whenever a file is written, even with the same contents.
    std::string stamps{};

    friend bool operator==(const Digests&, const Digests&) = default;
  };

  /// A path that doesn't exist counts as such. Throws BadFile or LimitExceeded.
  Digests digest(const std::set<std::string>& paths, const std::vector<std::string>& defaults);

 private:
  using FileId = std::pair<dev_t, ino_t>;
  struct Walk {
    WideChecksum contents;
    WideChecksum stamps;
    std::set<FileId> open_folders;
    std::size_t files = 0;
  };
  struct Known {
    std::string stamp;
    std::string digest;
  };

  void add(const std::filesystem::path& path, Walk& walk);
  void add_folder(const std::filesystem::path& path, FileId id, Walk& walk);
  void add_file(const std::filesystem::path& path, const struct stat& status, Walk& walk);

  std::map<FileId, Known> known_;
};

}  // namespace callsign::worker
