// The caches of JAX, Numba and PyTorch, which python/callsign/_caches.py lays out and prunes.
#pragma once

#include <filesystem>
#include <vector>

namespace callsign::worker {

struct FrameworkCache {
  std::filesystem::path folder;
  std::uint64_t bytes;
  std::time_t used_at;

  /// Lists the non-empty framework caches under `directory`.
  static std::vector<FrameworkCache> find(const std::filesystem::path& directory);

  bool is_of_jax() const { return folder.filename() == "jax"; }
  /// Removes the cache, or returns false if an executor is using it. Throws BadFile.
  bool remove() const;
};

}  // namespace callsign::worker
