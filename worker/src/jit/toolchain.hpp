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
  /// For any CPU of this architecture, rather than this one.
  bool portable = false;
};

/// A compiler, with the flags of one module.
struct Toolchain {
  /// The program and the flags that `compile` uses.
  Words command;
  Libraries libraries;
  /// The digests of the files that must stay as they are, by path: the compiler and the libraries.
  std::map<std::string, std::string> relies_on;
  /// Changes with the compiler, the flags, the static libraries, the C library and the CPU.
  std::string identity;
  Duration time_limit{};
  /// For people, and only in the node.
  std::string version{};
  std::time_t checked_at = std::time(nullptr);

  /// Returns the bytes of a shared library. Messages quote the files in `directory`.
  std::string compile(std::string_view preprocessed, const std::filesystem::path& directory) const;
};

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
