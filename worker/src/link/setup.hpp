#pragma once

#include "jit/disk_cache.hpp"
#include "jit/shared_libraries.hpp"
#include "jit/toolchain.hpp"
#include "modules/function_table.hpp"
#include "wire/payload.hpp"

namespace callsign::worker {

/// The Python package holds an executor too, which may be of another release than the node's
/// program. Raise this with any change to the files in this folder.
inline constexpr int link_version = 4;

/// What a node tells a new executor. It all comes from the node's own command line and disk.
struct ExecutorSetup {
  struct Module {
    ModuleOrigin origin;
    std::string absolute_path;
    /// Of the preprocessed source, or else of the library.
    std::string content_digest;
    /// Of a source module.
    Toolchain toolchain{};
    /// What it links. Empty if none of them is the user's own.
    std::vector<SharedLibrary> shared_libraries{};
    /// The body of its CALLSIGN_MODULE may set up globals, of which each variant has its own.
    bool sets_up = false;

    bool has_source() const { return !toolchain.command.empty(); }
  };

  /// With these, each module is a program: its path is as --program has it.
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
  /// Passed to every later executor, unread. It holds the source files of Python and of programs.
  std::string kept{};
  /// The files that the build was made from, for the node to watch.
  FileDigests files{};

  std::string catalog_digest() const;
  wire::Payload encode() const;
  /// Throws BadMessage.
  static LoadedModules decode(const wire::Payload& payload);
};

/// Paths and files need not be UTF-8, so they travel as bytes.
Value pack_words(const Words& words);
Words unpack_words(const Value& packed);
Value pack_map(const std::map<std::string, std::string>& map);
std::map<std::string, std::string> unpack_map(const Value& packed);

}  // namespace callsign::worker
