#pragma once

#include "link/compiler_settings.hpp"
#include "modules/function_table.hpp"
#include "wire/payload.hpp"

namespace callsign::worker {

/// The Python package has its own executor, which may come from a different release than the node.
/// Increment this with any change to the files in this folder.
inline constexpr int link_version = 9;

/// What a node tells a new executor. It all comes from the node's own command line and disk.
struct ExecutorSetup {
  struct Module {
    ModuleOrigin origin;
    std::string absolute_path;
    /// Digest of the preprocessed source, or of the library if the module is prebuilt.
    std::string content_digest;
    /// Empty for a prebuilt module.
    Toolchain toolchain{};
    /// The shared libraries that it links. Empty if none of them is the user's own.
    std::vector<SharedLibrary> shared_libraries{};
    /// Whether its CALLSIGN_MODULE body may set up globals. Each variant has its own copy of them.
    bool sets_up = false;
    /// The path of the source as a precompiled header, in the node's memory. May be empty.
    std::string precompiled{};

    bool has_source() const { return !toolchain.command.empty(); }
  };

  /// If present, each module is a program, and its path holds the text of --program.
  struct Programs {
    std::string directory;
    std::string python;
    Words metric_patterns;
  };

  std::vector<Module> modules;
  std::optional<Programs> programs;
  CacheSettings cache;
  std::uint32_t cpus = 1;
  /// Digest of the advertised catalog. Empty for the first executor, which supplies the catalog.
  std::string catalog_digest;
  /// The first executor's LoadedModules::kept.
  std::string kept;
  /// If not empty, replaces every build fingerprint.
  std::string build_id;
  /// Encoded by the driver's Python package, and opaque to the node.
  std::string script_arguments;
  /// At a reload, the kernel variants that have served calls lately, the latest first. The first
  /// executor compiles them anew. Each has three lines: the kernel's name, the variant's constants,
  /// and those of a call that it served, each as its name, sort and value.
  Words variants_in_use;

  wire::Payload encode() const;
  static ExecutorSetup decode(const wire::Payload& payload);
};

/// What the first executor of a snapshot tells its node.
struct LoadedModules {
  Catalog catalog;
  /// The source files of Python modules and programs. The node passes it on to later executors.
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
