#include "jit/toolchain.hpp"

#include "bounds.hpp"
#include "jit/embedded_headers.hpp"
#include "os/file.hpp"
#include "os/memory.hpp"
#include "os/process.hpp"
#include "text/digest.hpp"
#include "text/wording.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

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

/// A directory for one run of the compiler. A process that is killed can't remove its own, so each
/// new one removes those whose owner no longer holds the lock.
class Workspace {
 public:
  Workspace() {
    ::flock(lock_.get(), LOCK_EX);
    constexpr std::chrono::seconds time_to_take_lock{10};
    std::error_code error;
    for (fs::directory_iterator entry(path().parent_path(), error), end; !error && entry != end;
         entry.increment(error)) {
      std::error_code ignored;
      const bool is_ours = entry->path().filename().string().starts_with(prefix);
      const os::Descriptor other(
          is_ours ? ::open(entry->path().c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)
                  : -1);
      struct stat status {};
      if (other && ::fstat(other.get(), &status) == 0 && status.st_uid == ::geteuid() &&
          std::time(nullptr) - status.st_mtime > time_to_take_lock.count() &&
          ::flock(other.get(), LOCK_EX | LOCK_NB) == 0) {
        fs::remove_all(entry->path(), ignored);
      }
    }
  }

  const fs::path& path() const { return directory_.path(); }

 private:
  static constexpr const char* prefix = "callsign-compile-";
  os::TemporaryDirectory directory_{prefix};
  os::Descriptor lock_{::open(path().c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)};
};

std::string run(os::Command command, const std::vector<std::string>& more_arguments) {
  command.arguments.insert(command.arguments.end(), more_arguments.begin(), more_arguments.end());
  const std::string compiler = command.arguments.front();
  os::Captured output;
  try {
    output = os::capture(std::move(command), bounds::compile_time);
  } catch (const std::system_error& error) {
    throw CompilerLost(fmt::format("{}; install g++ or clang++, or name one with --compiler or CXX",
                                   error.what()));
  }
  if (!output.status) {
    throw CompileError(
        fmt::format("{} took longer than {}", compiler, describe_duration(bounds::compile_time)));
  }
  // The driver programs of g++ and clang++ report so that the compiler proper was killed.
  if (output.status->signal != 0 ||
      output.err.find("signal terminated program") != std::string::npos ||
      output.err.find("failed due to signal") != std::string::npos) {
    throw CompilerLost(
        fmt::format("{} was killed, perhaps because the host ran out of memory", compiler));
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
  const Workspace headers;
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
  const Workspace scratch;
  const fs::path input = scratch.path() / "module.ii";
  const fs::path output = scratch.path() / "module.so";
  os::replace_file(input, preprocessed);
  std::error_code ignored;
  // The linker uses a library only for what comes before it.
  std::vector<std::string> arguments = command;
  arguments.insert(arguments.end(), {"-shared", "-Wl,-z,defs", "-o", output, input});
  std::stable_partition(arguments.begin(), arguments.end(),
                        [](const std::string& word) { return !word.starts_with("-l"); });
  run({.arguments = arguments,
       .directory = fs::is_directory(directory, ignored) ? directory : scratch.path(),
       .environment = {"TMPDIR=" + scratch.path().string()}},
      {});
  return os::read_file(output, bounds::max_cache_bytes);
}

}  // namespace callsign::worker
