#pragma once

#include "signature/catalog.hpp"
#include "text/words.hpp"

#include <ctime>

namespace callsign::worker {

/// Finds which of a build's files have changed since the worker loaded them. It rereads a file only
/// if the file has been written.
class WatchedFiles {
 public:
  /// `files` maps absolute paths to digests of contents that were read at or after `read_from`.
  void add(const FileDigests& files, std::time_t read_from);
  Words changed();

 private:
  struct File {
    std::string digest;
    /// Inode, size and ctime at the last comparison. Empty if a later write might not change them.
    std::string stamp;
    bool has_changed = false;
  };

  std::map<std::string, File> files_;
};

}  // namespace callsign::worker
