#pragma once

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
    /// The preprocessed source. None for a prebuilt module.
    os::Descriptor source;
  };

  ExecutorSetup setup;
  /// Of C++ modules. Python's files are in `setup.kept`.
  std::vector<Module> modules;
  /// The command of a Python executor. Empty for C++.
  std::vector<std::string> interpreter;
  /// What the build was made from. For Python and programs, the first executor says.
  FileDigests files;
  std::time_t taken_at = std::time(nullptr);
};

bool is_cpp_source(const std::filesystem::path& path);

/// Of C++ modules. Compiles source modules, or finds them in the cache. Throws BadFile.
Snapshot take_snapshot(const std::vector<std::string>& paths, const CompilerSettings& compiler,
                       const std::function<void(const std::string&)>& say);

}  // namespace callsign::worker
