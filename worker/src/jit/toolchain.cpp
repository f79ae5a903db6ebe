#include "jit/toolchain.hpp"

#include "bounds.hpp"
#include "jit/embedded_headers.hpp"
#include "os/file.hpp"
#include "os/memory.hpp"
#include "os/process.hpp"
#include "text/digest.hpp"
#include "text/wording.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <iterator>
#include <sstream>

namespace callsign::worker {
namespace {

namespace fs = std::filesystem;

#if defined(__x86_64__)
constexpr const char* native_flag = "-march=native";
#else
constexpr const char* native_flag = "-mcpu=native";
#endif

/// The lines of /proc/cpuinfo that decide what "native" means.
std::string cpu_description() {
  constexpr std::array<std::string_view, 9> keys{"vendor_id", "cpu family", "model",
                                                 "flags",     "Features",   "CPU implementer",
                                                 "CPU part",  "cpu",        "isa"};
  std::string description;
  std::ifstream info("/proc/cpuinfo");
  for (std::string line; std::getline(info, line) && !line.empty();) {
    if (std::find(keys.begin(), keys.end(),
                  trim(std::string_view(line).substr(0, line.find(':')))) != keys.end()) {
      description += line;
    }
  }
  return description;
}

std::string run(os::Command command, const std::vector<std::string>& more_arguments) {
  command.arguments.insert(command.arguments.end(), more_arguments.begin(), more_arguments.end());
  const std::string compiler = command.arguments.front();
  os::Captured output;
  try {
    output = os::capture(std::move(command), bounds::compile_time);
  } catch (const std::system_error& error) {
    throw CompileError(fmt::format("{}; install g++ or clang++, or name one with --compiler or CXX",
                                   error.what()));
  }
  if (!output.status) {
    throw CompileError(
        fmt::format("{} took longer than {}", compiler, describe_duration(bounds::compile_time)));
  }
  if (!output.status->succeeded()) {
    // The first errors are the ones that matter.
    throw CompileError(fmt::format("{} {}:\n{}", compiler, output.status->describe(),
                                   trim(output.err).substr(0, 8 * kibibyte)));
  }
  return std::move(output.out);
}

}  // namespace

Toolchain Toolchain::detect(const std::string& compiler) {
  std::istringstream words(compiler);
  std::vector<std::string> command{std::istream_iterator<std::string>(words), {}};
  if (command.empty()) {
    throw CompileError("the compiler's name is empty");
  }
  if (command.front().find('/') != std::string::npos) {
    command.front() = fs::absolute(command.front());
  }
  const std::string version =
      run({.arguments = command, .environment = {"LC_ALL=C"}}, {"--version"});
  command.insert(command.end(), {"-std=c++20", "-O3", native_flag, "-ffp-contract=fast",
                                 "-fno-math-errno", "-fopenmp-simd", "-fPIC", "-fvisibility=hidden",
                                 "-fvisibility-inlines-hidden", "-pipe"});
  if (version.find("clang") == std::string::npos) {
    // Unique symbols would make two variants of one template share their statics.
    command.emplace_back("-fno-gnu-unique");
  }
  return {command, digest({version, join(command, " "), cpu_description()})};
}

std::string Toolchain::preprocess(const fs::path& source) const {
  const os::TemporaryDirectory headers;
  fs::create_directory(headers.path() / "callsign");
  for (const EmbeddedHeader& header : embedded_headers()) {
    os::replace_file(headers.path() / "callsign" / header.name, header.text);
  }
  // Run from the module's own directory, so that the output says nothing of where that is.
  const std::string name = source.filename();
  return run({.arguments = command, .directory = source.parent_path()},
             {"-E", "-DCALLSIGN_COMPILED_BY_WORKER", "-isystem", headers.path(), "-x", "c++",
              name.starts_with('-') || name.starts_with('@') ? "./" + name : name});
}

std::string Toolchain::compile(std::string_view preprocessed, const fs::path& directory) const {
  const os::TemporaryDirectory scratch;
  const fs::path input = scratch.path() / "module.ii";
  const fs::path output = scratch.path() / "module.so";
  os::replace_file(input, preprocessed);
  std::error_code ignored;
  run({.arguments = command,
       .directory = fs::is_directory(directory, ignored) ? directory : scratch.path(),
       .environment = {"TMPDIR=" + scratch.path().string()}},
      {"-shared", "-Wl,-z,defs", "-o", output, input});
  return os::read_file(output, bounds::max_cache_bytes);
}

}  // namespace callsign::worker
