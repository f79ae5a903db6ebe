#pragma once

#include "jit/toolchain.hpp"
#include "link/setup.hpp"
#include "os/descriptor.hpp"

#include <functional>
#include <string>
#include <vector>

namespace callsign::worker {

/// A worker's modules of one language, as they were when it loaded them. Every executor and every
/// kernel is made from this, so no later change on disk can get into the build that the worker
/// advertises.
struct Snapshot {
  struct Module {
    os::Descriptor library;
    /// The preprocessed source, or a CUDA module's files. None for a prebuilt module.
    os::Descriptor source;
    /// Holds ExecutorSetup::Module::precompiled.
    os::Descriptor precompiled{};
  };

  ExecutorSetup setup;
  /// The C++ modules. Python's files are in `setup.kept`.
  std::vector<Module> modules;
  /// The command of a Python executor. Empty for C++.
  std::vector<std::string> interpreter;
  /// The build's input files. For Python and programs, the first executor reports them.
  FileDigests files;
  std::time_t taken_at = std::time(nullptr);
};

/// CUDA source counts too.
bool is_cpp_source(const std::filesystem::path& path);

/// Snapshots C++ modules, compiling any source that isn't in the cache. Throws BadFile.
Snapshot take_snapshot(const std::vector<std::string>& paths, const CompilerSettings& compiler,
                       const std::function<void(const std::string&)>& say);

}  // namespace callsign::worker
