// How the node compiled a module, so that its executors can compile the module's kernels alike.
#pragma once

#include "bounds.hpp"
#include "text/words.hpp"

#include <filesystem>
#include <map>
#include <optional>

namespace callsign::worker {

/// The libraries that a module's link flags resolve to on this host.
struct Libraries {
  /// The flags, and a run path for each folder in which they find a shared library.
  Words flags;
  /// Maps the path of each static library or object file to its digest. Their code is copied into
  /// the output, so they count as source.
  std::map<std::string, std::string> copied;
  /// The digests of the `copied` files that the flags locate, leaving out system libraries.
  Words own;
  /// The flags for a cache key, with each copied file's digest in place of its path.
  Words identity;
  /// The shared libraries that the flags locate.
  Words shared;
};

/// A compiler, with the flags of one module.
struct Toolchain {
  /// nvcc preprocesses for the host and for each architecture, so it gets the raw files.
  struct Cuda {
    /// The preprocessor's flags.
    Words preprocess;
    /// For listings: "sm_90".
    std::string architectures;
  };

  /// The program and the flags that `compile` uses.
  Words command;
  Libraries libraries;
  /// Maps the compiler's and static libraries' paths to digests. `compile` fails if one changes.
  std::map<std::string, std::string> relies_on;
  /// Changes with the compiler, the flags, the static libraries, the C library and the CPU.
  std::string identity;
  Duration time_limit{};
  /// The compiler's version, for display. It is not sent to executors.
  std::string version{};
  std::time_t checked_at = std::time(nullptr);
  /// Present if the compiler is nvcc.
  std::optional<Cuda> cuda{};
};

struct SharedLibrary {
  /// The name that the dynamic loader is asked for (DT_NEEDED).
  std::string name;
  std::string path;
  /// Empty for installed software, which is loaded from the disk.
  std::string contents{};
};

struct CacheSettings {
  std::filesystem::path directory;
  std::uint64_t max_bytes = bounds::default_cache_bytes;
};

}  // namespace callsign::worker
