// Compiles CUDA modules with nvcc. It preprocesses a module once for the host and once for each
// architecture, so a snapshot holds the user's files as they are. The installed headers stay on the
// disk, and a compile fails if one of them has changed.
#pragma once

#include "jit/toolchain.hpp"
#include "link/setup.hpp"

namespace callsign::worker {

struct CudaSource {
  /// The user's files, encoded for `compile_cuda`.
  std::string snapshot;
  Toolchain toolchain;
  /// Maps each of the user's files, as the preprocessor names it, to its contents.
  std::map<std::string, std::string> files;
  /// Digest of the other headers that it reads.
  std::string installed;
};

/// Throws CompileError, BadFile, or BadOption for a flag.
CudaSource read_cuda_source(const std::filesystem::path& module, const CompilerSettings& settings);

/// Returns the bytes of a shared library. `trailer` goes after the module's text.
std::string compile_cuda(const Toolchain& toolchain, std::string_view snapshot,
                         const std::string& trailer);

}  // namespace callsign::worker
