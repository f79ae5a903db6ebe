#pragma once

#include "link/compiler_settings.hpp"

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace callsign::worker {

/// From CALLSIGN_CACHE and CALLSIGN_CACHE_MIB. Throws BadOption.
CacheSettings cache_from_environment();

/// A cache of compiled code, keyed by digest. Processes and hosts may share it. If it can't be
/// written, code is just compiled again. It never touches a file that it didn't create.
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
  /// If several processes want a missing entry, one calls `make`. The others wait for up to
  /// `patience`, and then call it themselves. `label` is a one-line description for listings.
  Found get_or_make(const std::string& key, const std::string& label, Duration patience,
                    const std::function<std::string()>& make) const;
  /// Replaces an unlabelled entry's contents with `change(contents)`, under the entry's lock.
  void update(const std::string& key,
              const std::function<std::string(const std::string&)>& change) const;

  /// Most recently used first.
  std::vector<Entry> list() const;
  std::uint64_t bytes() const;
  /// Returns the bytes removed. Throws BadFile if an entry can't be removed.
  std::uint64_t clear() const;

 private:
  struct Stored {
    std::string label;
    std::string contents;
  };

  std::optional<Stored> read(const std::string& key) const;
  void write(const std::string& key, const Stored& stored) const;
  /// Lists the entries without reading their labels, and removes killed writers' leftover files.
  std::vector<Entry> scan() const;
  void evict() const;

  std::filesystem::path entries_;
  std::uint64_t max_bytes_;
};

}  // namespace callsign::worker
