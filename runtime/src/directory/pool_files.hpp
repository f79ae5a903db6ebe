// The files by which drivers and the keeper of an elastic pool hear of each other: `pool`, and
// `drivers/ID`.
#pragma once

#include "directory/cluster_directory.hpp"

namespace callsign {

class PoolFiles {
 public:
  explicit PoolFiles(const ClusterDirectory& directory) : folder_(directory.path()) {}

  /// Whether a keeper is at work, so that workers will come if they are wanted.
  bool is_kept() const;
  /// Why the keeper has given up, if it has.
  std::string problem() const;

  /// Returns the token of the new pool's keeper.
  std::string open() const;
  void close() const;

  /// These two must be repeated every few seconds. `keep` returns false once that pool is closed.
  bool keep(const std::string& token) const;
  void want(const std::string& driver, std::uint64_t workers) const;

  std::uint64_t wanted_workers() const;
  void give_up(const std::string& problem) const;

 private:
  std::filesystem::path folder_;
};

}  // namespace callsign
