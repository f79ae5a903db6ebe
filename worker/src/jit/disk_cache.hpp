#pragma once

#include "bounds.hpp"

#include <filesystem>
#include <functional>
#include <optional>
#include <string>

namespace callsign::worker {

/// Compiled code, by key. Processes and hosts may share one. If it can't be written, it only
/// costs time.
class DiskCache {
 public:
  struct Found {
    std::string contents;
    bool made_now;
  };

  /// CALLSIGN_CACHE, or callsign under the user's cache directory.
  static std::filesystem::path default_directory();

  /// Throws BadFile if others can write there, since that would let them run code as this user.
  explicit DiskCache(const std::filesystem::path& directory,
                     std::uint64_t max_bytes = bounds::max_cache_bytes);

  /// Of the processes that want a missing entry at once, one makes it and the others wait.
  Found get_or_make(const std::string& key, const std::function<std::string()>& make) const;

 private:
  std::optional<std::string> read(const std::string& key) const;
  void write(const std::string& key, const std::string& contents) const;
  void evict() const;

  std::filesystem::path entries_;
  std::uint64_t max_bytes_;
};

}  // namespace callsign::worker
