#pragma once

#include "signature/catalog.hpp"
#include "text/words.hpp"

#include <ctime>

namespace callsign::worker {

/// Tells which of a build's files no longer hold what the worker loaded. It reads a file again only
/// if that has been written.
class WatchedFiles {
 public:
  /// The digests, by absolute path, are of what was read since `read_from`.
  void add(const FileDigests& files, std::time_t read_from);
  Words changed();

 private:
  struct File {
    std::string digest;
    /// Of the file when it was last compared. Empty if a later write might leave it the same.
    std::string stamp;
    bool has_changed = false;
  };

  std::map<std::string, File> files_;
};

}  // namespace callsign::worker
