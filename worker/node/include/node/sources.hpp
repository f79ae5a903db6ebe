#pragma once

#include "jit/snapshot.hpp"

namespace callsign::worker {

/// Where a worker's code comes from: all of it is on the worker's own command line.
struct Sources {
  std::vector<std::string> modules;
  std::vector<std::string> programs;
  std::vector<std::string> metric_patterns;
  std::string program_directory;
  CompilerSettings compiler;
  std::string python;
  /// Folders that Python searches before its usual ones.
  std::vector<std::string> import_path;
  /// Replaces every module's build fingerprint.
  std::string build_id;
  /// For a Python script that is its own module. Only the executor reads it.
  std::string script_arguments;
};

/// Whether `module` is a .py file, a package's folder, or a dotted name that names no file.
bool is_python(const std::string& module);

/// Takes one snapshot for each language of the modules, and one for the programs. Throws BadFile.
std::vector<Snapshot> take_snapshots(const Sources& sources, std::uint32_t cpus,
                                     const std::function<void(const std::string&)>& say);

}  // namespace callsign::worker
