#pragma once

#include "bounds.hpp"
#include "jit/libraries.hpp"

#include <stdexcept>

namespace callsign::worker {

/// Holds the compiler's message.
class CompileError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The compiler was killed, or could not be run. That says nothing about the code.
class CompilerLost : public CompileError {
 public:
  using CompileError::CompileError;
};

class CompileTimeout : public CompileError {
 public:
  using CompileError::CompileError;
};

struct CompilerSettings {
  /// A program, perhaps with flags. If empty, $CXX or c++.
  std::string command{};
  Duration time_limit = bounds::compile_time;
  /// Compile for any CPU of this architecture, not just this host's.
  bool portable = false;
  /// For CUDA modules, such as "sm_90". If empty, those of this host's GPUs.
  Words gpu_architectures{};
  /// Refuse a CUDA module if that leaves no architecture. Otherwise it gets nvcc's default.
  bool needs_gpu_architecture = false;
};

/// Returns the bytes of a shared library. Diagnostics quote the source files in `directory`.
std::string compile(const Toolchain& toolchain, std::string_view preprocessed,
                    const std::filesystem::path& directory);

/// Returns a precompiled header of the whole text, with which a variant needs no parsing. Returns
/// nothing if the compiler can't make one, or if it would be large.
std::string precompile(const Toolchain& toolchain, std::string_view preprocessed);

/// This host's compiler. Everything throws CompileError, or BadOption for a flag.
class Compiler {
 public:
  explicit Compiler(const CompilerSettings& settings);

  struct Preprocessed {
    /// With every include expanded, so that it depends on no file.
    std::string text;
    Toolchain toolchain;
  };

  /// `module_flags` are those that the source names.
  Preprocessed preprocess(const std::filesystem::path& source, const Words& module_flags) const;

 private:
  Words program_;
  std::string version_;
  std::map<std::string, std::string> program_files_;
  CompileFlags flags_;
  std::string identity_;
  Duration time_limit_;
  bool has_gold_ = false;
};

}  // namespace callsign::worker
