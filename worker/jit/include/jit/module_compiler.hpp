#pragma once

#include "jit/disk_cache.hpp"
#include "jit/generate.hpp"
#include "jit/toolchain.hpp"
#include "link/setup.hpp"

namespace callsign::worker {

/// Compiles libraries from the snapshot of one source module, using the disk cache.
class ModuleCompiler {
 public:
  /// `source` is Snapshot::Module::source. It and `module` must outlive this. Throws
  /// BadFile if the cache is not private.
  ModuleCompiler(const ExecutorSetup::Module& module, int source, const CacheSettings& cache)
      : module_(module), source_(source), cache_(cache) {}

  /// These throw CompileError. `compiling` is called unless the cache has the library.
  DiskCache::Found module(const std::vector<KernelVariant>& variants,
                          const std::function<void()>& compiling) const;
  DiskCache::Found variant(const KernelVariant& variant) const;

  /// The library, if the cache has it.
  std::optional<std::string> cached(const KernelVariant& variant) const;
  const DiskCache& cache() const { return cache_; }
  /// Returns a cache key for `text` that is specific to this source and toolchain.
  std::string key_of(std::string_view text) const;

 private:
  std::string trailer_of(const KernelVariant& variant) const;
  std::string compile_with(const std::string& trailer) const;
  DiskCache::Found library(const std::string& trailer, const std::string& what,
                           const std::function<void()>& compiling) const;

  const ExecutorSetup::Module& module_;
  int source_;
  DiskCache cache_;
};

}  // namespace callsign::worker
