#pragma once

#include "jit/toolchain.hpp"
#include "modules/function_table.hpp"
#include "wire/payload.hpp"

namespace callsign::worker {

/// What a node tells a new executor. It all comes from the node's own command line and disk.
struct ExecutorSetup {
  struct Module {
    ModuleOrigin origin;
    std::string absolute_path;
    /// Of the preprocessed source, or else of the library.
    std::string content_digest;
  };

  std::vector<Module> modules;
  Toolchain toolchain;
  std::string cache_directory;
  std::uint32_t cpus = 1;
  /// Of the catalog that the worker advertises. Empty for the executor that is to supply it.
  std::string catalog_digest;

  wire::Payload encode() const;
  static ExecutorSetup decode(const wire::Payload& payload);
};

}  // namespace callsign::worker
