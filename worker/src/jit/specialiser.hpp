#pragma once

#include "jit/disk_cache.hpp"
#include "signature/constants.hpp"

#include <set>

namespace callsign::worker {

/// Chooses which of a kernel's dimensions a new variant leaves to run time: those that keep
/// changing. The executors that share a cache share the last hour's choices through it, so their
/// number doesn't multiply the compiles.
class Specialiser {
 public:
  explicit Specialiser(const KernelConstants& constants) : constants_(constants) {}

  /// For a variant that was there already.
  void note(const Variant& variant) { chosen_.insert(variant); }
  /// `key` names this kernel's choices in the cache.
  Variant choose(const Variant& exact, const DiskCache& cache, const std::string& key);

 private:
  Variant loosen(const Variant& exact) const;

  const KernelConstants& constants_;
  std::set<Variant> chosen_;
};

}  // namespace callsign::worker
