#pragma once

#include "bounds.hpp"

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace callsign::worker {

struct CacheSettings {
  std::filesystem::path directory;
  std::uint64_t max_bytes = bounds::default_cache_bytes;

  /// From CALLSIGN_CACHE and CALLSIGN_CACHE_MIB. Throws BadOption.
  static CacheSettings from_environment();
};

/// Compiled code, by a key that is a digest. Processes and hosts may share one. If it can't be
/// written, it only costs time. It never touches a file that it didn't make.
class DiskCache {
 public:
  struct Found {
    std::string contents;
    bool made_now;
  };

  struct Entry {
    std::string key;
    std::uint64_t bytes;
    std::time_t used_at;
    /// Empty if the entry is damaged.
    std::optional<std::string> label{};
  };

  /// Throws BadFile if others can write there, since that would let them run code as this user.
  explicit DiskCache(CacheSettings settings);

  std::optional<std::string> find(const std::string& key) const;
  /// Of the processes that want a missing entry at once, one makes it. The others wait for up to
  /// `patience`, and then make their own. `label` is one line for people.
  Found get_or_make(const std::string& key, const std::string& label, Duration patience,
                    const std::function<std::string()>& make) const;
  /// Replaces an entry that has no label by what `change` makes of it, one process at a time.
  void update(const std::string& key,
              const std::function<std::string(const std::string&)>& change) const;

  /// The latest used first.
  std::vector<Entry> list() const;
  std::uint64_t bytes() const;
  /// Returns the bytes removed. Throws BadFile if an entry can't be.
  std::uint64_t clear() const;

 private:
  struct Stored {
    std::string label;
    std::string contents;
  };

  std::optional<Stored> read(const std::string& key) const;
  void write(const std::string& key, const Stored& stored) const;
  /// Without their labels. Removes what killed writers have left.
  std::vector<Entry> scan() const;
  void evict() const;

  std::filesystem::path entries_;
  std::uint64_t max_bytes_;
};

}  // namespace callsign::worker
