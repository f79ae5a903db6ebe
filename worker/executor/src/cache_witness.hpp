#pragma once

#include "path_digester.hpp"
#include "signature/catalog.hpp"

namespace callsign::worker {

/// Answers a probe, whose arguments are paths as bytes. Throws an Error if one can't be read.
Value probe_paths(const CatalogEntry& entry, const Value& arguments, PathDigester& digester);

/// Tells a driver what a result was really made from, so that it is never stored under the key of
/// other code or other files. Make one just before the function runs.
class CacheWitness {
 public:
  CacheWitness(const CatalogEntry& entry, const Value& arguments, PathDigester& digester);

  /// Call once the function has returned. 0 if the files have changed since, or can't be read.
  std::uint64_t testify();

 private:
  std::optional<PathDigester::Digests> look();

  const CatalogEntry& entry_;
  PathDigester& digester_;
  std::set<std::string> paths_;
  std::optional<PathDigester::Digests> before_;
};

}  // namespace callsign::worker
