#include "jit/toolchain.hpp"

#include "jit/embedded_headers.hpp"
#include "os/file.hpp"
#include "os/host.hpp"
#include "os/process.hpp"
#include "text/digest.hpp"
#include "text/wording.hpp"

#include <fmt/core.h>
#include <gnu/libc-version.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <fstream>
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
    if (std::ranges::find(keys, trim(std::string_view(line).substr(0, line.find(':')))) !=
        keys.end()) {
      description += line;
    }
  }
  return description;
}

/// A directory for one run of the compiler.
os::LockedDirectory make_workspace() {
  const std::string prefix = "callsign-compile-";
  os::LockedDirectory::remove_abandoned(prefix);
  return os::LockedDirectory(prefix);
}

std::string run(os::Command command, Duration time_limit) {
  const std::string compiler = command.arguments.front();
  // The compiler's messages are parsed below, and go into errors that must match across hosts.
  command.environment.emplace_back("LC_ALL=C");
  os::Captured output;
  try {
    output = os::capture(std::move(command), time_limit);
  } catch (const std::system_error& error) {
    throw CompilerLost(fmt::format("{}; install g++ or clang++, or name one with --compiler or CXX",
                                   error.what()));
  }
  if (!output.status) {
    throw CompileTimeout(fmt::format("{} took longer than {}; --compile-timeout sets that limit",
                                     compiler, describe_duration(time_limit)));
  }
  const auto says = [&](const char* words) { return output.err.find(words) != std::string::npos; };
  // These are how the g++ and clang++ drivers report that the compiler proper was killed.
  if (output.status->signal != 0 || says("signal terminated program") ||
      says("failed due to signal")) {
    throw CompilerLost(
        fmt::format("{} was killed, perhaps because the host ran out of memory", compiler));
  }
  if (!output.status->succeeded()) {
    // Keep the start of the output, and lead with the first error, which a long preamble may hide.
    const std::string_view all = trim(output.err);
    const std::size_t first = std::min(all.find("error: "), all.size());
    const std::string_view gist = all.substr(first, all.find('\n', first) - first);
    const std::string message =
        fmt::format("{} {}: {}\n{}", compiler, output.status->describe(),
                    all.find('\n') < first && !says("returned 1 exit status") ? gist : "",
                    all.substr(0, 8 * kibibyte));
    if (says("No space left on device")) {
      throw CompilerLost(message);
    }
    throw CompileError(message);
  }
  return std::move(output.out);
}

/// A word after the first may be a program (`ccache g++`) or a file (`sh wrapper.sh`).
bool is_path(const std::string& word, bool is_first) {
  std::error_code ignored;
  return word.find('/') != std::string::npos || (!is_first && fs::is_regular_file(word, ignored));
}

/// Digests what affects the compiler's output, apart from its input and flags. A wrapper script has
/// no version of its own, so the programs' contents count too; their digests go to `files`.
std::string describe_compiler(const Words& program, const std::string& version,
                              std::map<std::string, std::string>& files) {
  Words facts{version, ::gnu_get_libc_version()};
  for (const std::string& word : program) {
    std::error_code error;
    const fs::path file = word.starts_with('/') ? fs::path(word) : os::find_program(word);
    const std::uintmax_t size = fs::file_size(file, error);
    const bool is_quick_to_read = size < 16 * mebibyte && ::access(file.c_str(), R_OK) == 0;
    facts.push_back(is_quick_to_read ? files[file] = digest_of_file(file)
                                     : (error ? word : std::to_string(size)));
  }
  for (const char* name : {"GCC_EXEC_PREFIX", "COMPILER_PATH", "CCC_OVERRIDE_OPTIONS",
                           "LIBRARY_PATH", "LD_RUN_PATH"}) {
    facts.push_back(os::environment(name).value_or(""));
  }
  return digest({facts.begin(), facts.end()});
}

}  // namespace

Compiler::Compiler(const CompilerSettings& settings) : time_limit_(settings.time_limit) {
  const Words words = split_words(
      !settings.command.empty() ? settings.command : os::environment("CXX").value_or("c++"));
  const auto first_flag =
      std::ranges::find_if(words, [](const std::string& word) { return word.starts_with('-'); });
  program_.assign(words.begin(), first_flag);
  if (program_.empty()) {
    throw BadOption("the compiler's command must start with a program, such as g++");
  }
  for (std::string& word : program_) {
    // Make paths absolute, since the compiler runs in other directories.
    word = is_path(word, &word == &program_.front()) ? fs::absolute(word).string() : word;
  }
  const std::string version = run({.arguments = program_ + Words{"--version"}}, time_limit_);
  version_ = version.substr(0, version.find('\n'));
  flags_.compile = {"-std=c++20",    "-O3",   "-ffp-contract=fast",  "-fno-math-errno",
                    "-fopenmp-simd", "-fPIC", "-fvisibility=hidden", "-fvisibility-inlines-hidden",
                    "-pipe"};
  if (version.find("clang") == std::string::npos) {
    // Unique symbols would make two variants of one template share their statics.
    flags_.compile.emplace_back("-fno-gnu-unique");
  } else {
    // Otherwise clang silently converts a comparison's integer mask to a vector of floats.
    flags_.compile.emplace_back("-flax-vector-conversions=integer");
  }
  if (!settings.portable) {
    flags_.compile.emplace_back(native_flag);
  }
  try {
    has_gold_ = run({.arguments = program_ + Words{"-fuse-ld=gold", "-Wl,--version"}}, time_limit_)
                    .find("GNU gold") != std::string::npos;
  } catch (const CompileError&) {
    has_gold_ = false;
  }
  // The user's flags come last, so that they override ours.
  flags_.add({first_flag, words.end()}, fs::current_path(), false);
  identity_ = digest({describe_compiler(program_, version, program_files_), cpu_description()});
}

Compiler::Preprocessed Compiler::preprocess(const fs::path& source,
                                            const Words& module_flags) const {
  CompileFlags flags = flags_;
  flags.add(module_flags, source.parent_path(), true);
  // gold links a kernel in half the time, but extra libraries may depend on the default linker.
  const bool links_plainly =
      flags.link.empty() && std::ranges::none_of(flags.compile, [](auto& flag) {
        return flag.starts_with("-flto") || flag.starts_with("-fsanitize");
      });
  if (has_gold_ && links_plainly) {
    flags.link = {"-fuse-ld=gold"};
  }
  Toolchain toolchain{program_ + flags.compile, {}, program_files_, "", time_limit_, version_};
  toolchain.libraries = resolve_libraries(flags.link, [&](const std::string& name) {
    const std::string found(
        trim(run({.arguments = program_ + Words{"-print-file-name=" + name}}, time_limit_)));
    return found.starts_with('/') ? found : "";
  });
  toolchain.relies_on.insert(toolchain.libraries.copied.begin(), toolchain.libraries.copied.end());
  const Words facts = Words{identity_} + flags.compile + toolchain.libraries.identity;
  toolchain.identity = digest({facts.begin(), facts.end()});

  const os::LockedDirectory headers = make_workspace();
  fs::create_directory(headers.path() / "callsign");
  for (const EmbeddedHeader& header : embedded_headers()) {
    os::replace_file(headers.path() / "callsign" / header.name, header.text);
  }
  // Run in the module's directory, so that the output doesn't contain that directory's path.
  const std::string name = source.filename();
  const Words arguments =
      toolchain.command + Words{"-E", "-DCALLSIGN_COMPILED_BY_WORKER", "-isystem", headers.path()} +
      flags.preprocess +
      Words{"-x", "c++", name.starts_with('-') || name.starts_with('@') ? "./" + name : name};
  return {run({.arguments = arguments, .directory = source.parent_path()}, time_limit_),
          std::move(toolchain)};
}

std::string compile(const Toolchain& toolchain, std::string_view preprocessed,
                    const fs::path& directory) {
  const auto require_unchanged = [&] {
    for (const auto& [path, contents] : toolchain.relies_on) {
      std::error_code ignored;
      if (!fs::exists(path, ignored) || digest_of_file(path) != contents) {
        throw BadFile(fmt::format(
            "{} has changed since the worker loaded its modules; run callsign reload", path));
      }
    }
  };
  const os::LockedDirectory scratch = make_workspace();
  const fs::path input = scratch.path() / "module.ii";
  const fs::path output = scratch.path() / "module.so";
  os::replace_file(input, preprocessed);
  require_unchanged();
  std::error_code ignored;
  // Libraries come last, since the linker uses one only for the inputs before it.
  run({.arguments = toolchain.command + Words{"-shared", "-Wl,-z,defs", "-o", output, input} +
                    toolchain.libraries.flags,
       .directory = fs::is_directory(directory, ignored) ? directory : scratch.path(),
       .environment = {"TMPDIR=" + scratch.path().string()}},
      toolchain.time_limit);
  require_unchanged();
  return os::read_file(output, bounds::max_compiled_bytes);
}

}  // namespace callsign::worker
