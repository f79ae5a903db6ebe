// The files through which drivers talk to an elastic pool's autoscaler: `pool` and `drivers/ID`.
#pragma once

#include "directory/cluster_directory.hpp"

namespace callsign {

class PoolFiles {
 public:
  explicit PoolFiles(const ClusterDirectory& directory) : folder_(directory.path()) {}

  /// Whether an autoscaler is running, and so will start workers on demand.
  bool has_autoscaler() const;
  /// The most workers that it will start.
  std::uint64_t most_workers() const;
  /// Why the autoscaler has given up, if it has.
  std::string problem() const;

  /// Opens a new elastic pool, and returns the token that identifies its autoscaler.
  std::string open(std::uint64_t most_workers) const;
  void close() const;

  /// Call `keep` and `want` every few seconds. `keep` returns false once its pool is closed.
  bool keep(const std::string& token) const;
  void want(const std::string& driver, std::uint64_t workers) const;

  std::uint64_t wanted_workers() const;
  void give_up(const std::string& problem) const;

 private:
  std::filesystem::path folder_;
};

}  // namespace callsign
