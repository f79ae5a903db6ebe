#pragma once

#include "jit/compile_flags.hpp"

#include <functional>
#include <map>

namespace callsign::worker {

/// What a module's link flags come to on this host.
struct Libraries {
  /// The flags, and a run path for each folder in which they find a shared library.
  Words flags;
  /// The digest of each static library or object file, by its path. Their code is copied into what
  /// is compiled, so they count as source does.
  std::map<std::string, std::string> copied;
  /// The digests of those that the flags locate, as against the system's.
  Words own;
  /// The flags as a cache key takes them: a copied file by its contents, not its place.
  Words identity;
  /// The shared libraries that the flags locate.
  Words shared;

  /// `find_in_system` returns the path at which the compiler finds a library's file, or nothing.
  /// Throws BadFile.
  static Libraries resolve(const Words& flags,
                           const std::function<std::string(const std::string&)>& find_in_system);
};

/// Throws BadFile.
std::string digest_of_file(const std::filesystem::path& path);

}  // namespace callsign::worker
