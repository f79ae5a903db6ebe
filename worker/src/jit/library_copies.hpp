#pragma once

#include "jit/shared_libraries.hpp"
#include "os/descriptor.hpp"

#include <map>

namespace callsign::worker {

/// Makes the dynamic loader take the user's own libraries from copies in memory, whatever has
/// become of the files. The loader knows what it has loaded by path, so this must never be
/// destroyed while more may be loaded.
class LibraryCopies {
 public:
  /// A path for `dlopen`, here or in a child process, that loads `first` with these libraries.
  /// `dlsym` on its handle searches `first` before them.
  std::string bundle(const std::string& first, const std::vector<SharedLibrary>& libraries);

  /// The path of the one copy of it.
  const std::string& copy_of(const SharedLibrary& library);

 private:
  std::string hold(std::string_view contents);

  std::map<std::string, std::string> copy_by_digest_;
  std::vector<os::Descriptor> files_;
};

}  // namespace callsign::worker
