#pragma once

#include <filesystem>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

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

/// This host's compiler, set up for this host's CPU.
struct Toolchain {
  /// The compiler and its flags.
  std::vector<std::string> command;
  /// Changes with the compiler's version, the flags and the CPU.
  std::string identity;

  /// `compiler` is a program, perhaps with arguments. Throws CompileError if it doesn't run.
  static Toolchain detect(const std::string& compiler);

  /// Expands every include of a module, so that the result depends on no file.
  std::string preprocess(const std::filesystem::path& source) const;
  /// Returns the bytes of a shared library. Messages quote the files in `directory`.
  std::string compile(std::string_view preprocessed, const std::filesystem::path& directory) const;
};

}  // namespace callsign::worker
