#pragma once

#include "schedule/result_cache.hpp"

#include <filesystem>

namespace callsign::driver {

/// A folder of cached results, each a state file named by its key. Any thread and any number of
/// processes may use it at once. docs/formats.md has the layout.
class ResultStore {
 public:
  struct Found {
    ValueSummary summary;
    Callees callees;
    /// Empty if it was not read.
    wire::Payload value;
  };

  struct Listed {
    std::filesystem::path path;
    std::uint64_t bytes;
    std::int64_t used_at_nanos;
  };

  /// An empty `folder` means the one under $CALLSIGN_HOME. Nothing is made until the first `store`.
  /// Throws BadOption if $CALLSIGN_RESULTS_MIB is not a number.
  explicit ResultStore(const std::filesystem::path& folder);

  const std::filesystem::path& folder() const { return folder_; }
  std::uint64_t max_bytes() const { return max_bytes_; }

  /// A large result is read only if it `is_wanted`. Empty if there is no entry. Throws BadFile if
  /// it is damaged.
  std::optional<Found> find(const std::string& entry, bool is_wanted) const;
  /// Returns how many other entries it has evicted. Throws an Error or std::system_error.
  std::size_t store(const CallKey& key, const Callees& callees, const Value& result,
                    const ValueSummary& summary) const;
  /// Completes "it runs, since ...", by comparing the key with the function's last stored call.
  std::string explain_miss(const CallKey& key) const;

  /// The least recently used first.
  std::vector<Listed> list() const;
  /// Empty if the entry is damaged.
  static std::optional<std::string> function_of(const Listed& entry);
  /// Returns the bytes that it has removed.
  std::uint64_t clear() const;

 private:
  std::filesystem::path path_of(const std::string& entry) const;
  std::filesystem::path last_call_path(const CallKey& key) const;
  void note_last_call(const CallKey& key) const;
  /// Adds to the folder's count of bytes, and evicts entries if that passes the limit.
  std::size_t account(std::uint64_t bytes) const;

  std::filesystem::path folder_;
  std::uint64_t max_bytes_ = bounds::default_results_bytes;
};

}  // namespace callsign::driver
