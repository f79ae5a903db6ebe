#include "jit/toolchain.hpp"

#include "compiler_process.hpp"
#include "os/file.hpp"
#include "os/host.hpp"
#include "text/digest.hpp"
#include "text/wording.hpp"

#include <algorithm>
#include <array>
#include <fstream>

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

}  // namespace

Compiler::Compiler(const CompilerSettings& settings) : time_limit_(settings.time_limit) {
  const auto [program, given_flags] = split_compiler_command(
      !settings.command.empty() ? settings.command : os::environment("CXX").value_or("c++"));
  program_ = program;
  const std::string version =
      run_compiler({.arguments = program_ + Words{"--version"}}, time_limit_);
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
    has_gold_ =
        run_compiler({.arguments = program_ + Words{"-fuse-ld=gold", "-Wl,--version"}}, time_limit_)
            .find("GNU gold") != std::string::npos;
  } catch (const CompileError&) {
    has_gold_ = false;
  }
  // The user's flags come last, so that they override ours.
  flags_.add(given_flags, fs::current_path(), false);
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
    const std::string found(trim(
        run_compiler({.arguments = program_ + Words{"-print-file-name=" + name}}, time_limit_)));
    return found.starts_with('/') ? found : "";
  });
  toolchain.relies_on.insert(toolchain.libraries.copied.begin(), toolchain.libraries.copied.end());
  const Words facts = Words{identity_} + flags.compile + toolchain.libraries.identity;
  toolchain.identity = digest({facts.begin(), facts.end()});

  const os::LockedDirectory headers = make_workspace();
  write_embedded_headers(headers.path());
  // Run in the module's directory, so that the output doesn't contain that directory's path.
  const Words arguments = toolchain.command +
                          Words{"-E", "-DCALLSIGN_COMPILED_BY_WORKER", "-isystem", headers.path()} +
                          flags.preprocess + Words{"-x", "c++", as_input(source.filename())};
  return {run_compiler({.arguments = arguments, .directory = source.parent_path()}, time_limit_),
          std::move(toolchain)};
}

std::string precompile(const Toolchain& toolchain, std::string_view preprocessed) {
  // The header is about 30 times as large as the text, and a worker holds it in memory.
  if (preprocessed.size() > 2 * mebibyte || toolchain.version.find("clang") != std::string::npos) {
    return "";
  }
  const os::LockedDirectory scratch = make_workspace();
  os::replace_file(scratch.path() / "module.ii", preprocessed);
  try {
    run_compiler({.arguments = toolchain.command + Words{"-fpreprocessed", "-x", "c++-header",
                                                         "module.ii", "-o", "module.gch"},
                  .directory = scratch.path(),
                  .environment = {"TMPDIR=" + scratch.path().string()}},
                 toolchain.time_limit);
    return os::read_file(scratch.path() / "module.gch", bounds::max_compiled_bytes);
  } catch (const CompileTimeout&) {
    throw;
  } catch (const std::exception&) {
    return "";  // If the code is at fault, compiling it will say so.
  }
}

std::string compile(const Toolchain& toolchain, std::string_view preprocessed,
                    const fs::path& directory) {
  const os::LockedDirectory scratch = make_workspace();
  const fs::path input = scratch.path() / "module.ii";
  const fs::path output = scratch.path() / "module.so";
  os::replace_file(input, preprocessed);
  require_unchanged(toolchain);
  std::error_code ignored;
  // Libraries come last, since the linker uses one only for the inputs before it.
  run_compiler(
      {.arguments = toolchain.command + Words{"-shared", "-Wl,-z,defs", "-o", output, input} +
                    toolchain.libraries.flags,
       .directory = fs::is_directory(directory, ignored) ? directory : scratch.path(),
       .environment = {"TMPDIR=" + scratch.path().string()}},
      toolchain.time_limit);
  require_unchanged(toolchain);
  return os::read_file(output, bounds::max_compiled_bytes);
}

}  // namespace callsign::worker
