#pragma once

#include "jit/disk_cache.hpp"
#include "signature/constants.hpp"

#include <set>

namespace callsign::worker {

/// Chooses which of a kernel's dimensions a new variant leaves to run time: the ones whose values
/// keep changing. Executors share the last hour's choices through the disk cache, so more executors
/// don't mean more compiles.
class Specialiser {
 public:
  explicit Specialiser(const KernelConstants& constants) : constants_(constants) {}

  /// Records a variant that was already loaded or cached.
  void note(const Variant& variant) { chosen_.insert(variant); }
  /// `key` names this kernel's choices in the cache.
  Variant choose(const Variant& exact, const DiskCache& cache, const std::string& key);

 private:
  Variant loosen(const Variant& exact) const;

  const KernelConstants& constants_;
  std::set<Variant> chosen_;
};

}  // namespace callsign::worker
