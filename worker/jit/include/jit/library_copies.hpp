#pragma once

#include "jit/shared_libraries.hpp"
#include "os/descriptor.hpp"

#include <map>

namespace callsign::worker {

/// Makes the dynamic loader load the user's own libraries from copies in memory, even if the files
/// have changed. The loader identifies a library by its path, so this object must outlive all
/// loads.
class LibraryCopies {
 public:
  /// A path for `dlopen`, here or in a child process, that loads `first` with these libraries.
  /// `dlsym` on its handle searches `first` before them.
  std::string bundle(const std::string& first, const std::vector<SharedLibrary>& libraries);

  /// Returns the path to load `library` from. Libraries with equal contents share one copy.
  const std::string& copy_of(const SharedLibrary& library);

 private:
  std::string hold(std::string_view contents);

  std::map<std::string, std::string> copy_by_digest_;
  std::vector<os::Descriptor> files_;
};

}  // namespace callsign::worker
