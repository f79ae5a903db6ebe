// What running the C++ compiler and running nvcc have in common.
#pragma once

#include "jit/toolchain.hpp"
#include "os/file.hpp"
#include "os/process.hpp"

namespace callsign::worker {

/// Returns the program, which may be several words (`ccache g++`), and the flags. Throws BadOption.
std::pair<Words, Words> split_compiler_command(const std::string& command);

/// A file's name as a word that no compiler takes for a flag.
std::string as_input(const std::string& file);

/// A directory for one run of the compiler.
os::LockedDirectory make_workspace();

/// Writes the headers that modules include into `folder`/callsign.
void write_embedded_headers(const std::filesystem::path& folder);

/// Returns the standard output. Throws CompileError.
std::string run_compiler(os::Command command, Duration time_limit);

/// Digests what affects the compiler's output, apart from its input and flags. A wrapper script has
/// no version of its own, so the programs' contents count too; their digests go to `files`.
std::string describe_compiler(const Words& program, const std::string& version,
                              std::map<std::string, std::string>& files);

/// Throws BadFile if a file that the toolchain relies on has changed.
void require_unchanged(const Toolchain& toolchain);

}  // namespace callsign::worker
