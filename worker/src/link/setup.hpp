#pragma once

#include "jit/disk_cache.hpp"
#include "jit/toolchain.hpp"
#include "modules/function_table.hpp"
#include "wire/payload.hpp"

namespace callsign::worker {

/// The Python package holds an executor too, which may be of another release than the node's
/// program. Raise this with any change to the files in this folder.
inline constexpr int link_version = 3;

/// What a node tells a new executor. It all comes from the node's own command line and disk.
struct ExecutorSetup {
  struct Module {
    ModuleOrigin origin;
    std::string absolute_path;
    /// Of the preprocessed source, or else of the library.
    std::string content_digest;
    /// Of a source module.
    Toolchain toolchain{};

    bool has_source() const { return !toolchain.command.empty(); }
  };

  /// With these, each module is a program: its path is as --program has it, and its
  /// `content_digest` is of its scripts.
  struct Programs {
    std::string directory;
    std::string python;
    Words metric_patterns;
  };

  std::vector<Module> modules;
  std::optional<Programs> programs;
  CacheSettings cache;
  std::uint32_t cpus = 1;
  /// Of the catalog that the worker advertises. Empty for the executor that is to supply it.
  std::string catalog_digest;
  /// What that first executor asked the node to keep.
  std::string kept;
  /// If not empty, stands for every build fingerprint.
  std::string build_id;
  /// As the driver's Python package wrote it.
  std::string script_arguments;

  wire::Payload encode() const;
  static ExecutorSetup decode(const wire::Payload& payload);
};

/// What the first executor of a snapshot tells its node.
struct LoadedModules {
  Catalog catalog;
  /// Passed to every later executor, unread. Python keeps its source files here.
  std::string kept{};

  std::string catalog_digest() const;
  wire::Payload encode() const;
  /// Throws BadMessage.
  static LoadedModules decode(const wire::Payload& payload);
};

}  // namespace callsign::worker
