#include "compiler_process.hpp"

#include "jit/embedded_headers.hpp"
#include "os/host.hpp"
#include "text/digest.hpp"
#include "text/wording.hpp"

#include <fmt/core.h>
#include <gnu/libc-version.h>
#include <unistd.h>

#include <algorithm>

namespace callsign::worker {
namespace {

namespace fs = std::filesystem;

/// A word after the first may be a program (`ccache g++`) or a file (`sh wrapper.sh`).
bool is_path(const std::string& word, bool is_first) {
  std::error_code ignored;
  return word.find('/') != std::string::npos || (!is_first && fs::is_regular_file(word, ignored));
}

}  // namespace

std::pair<Words, Words> split_compiler_command(const std::string& command) {
  const Words words = split_words(command);
  const auto first_flag =
      std::ranges::find_if(words, [](const std::string& word) { return word.starts_with('-'); });
  Words program(words.begin(), first_flag);
  if (program.empty()) {
    throw BadOption("the compiler's command must start with a program, such as g++");
  }
  for (std::string& word : program) {
    // Make paths absolute, since the compiler runs in other directories.
    word = is_path(word, &word == &program.front()) ? fs::absolute(word).string() : word;
  }
  return {program, {first_flag, words.end()}};
}

std::string as_input(const std::string& file) {
  return file.starts_with('-') || file.starts_with('@') ? "./" + file : file;
}

void write_embedded_headers(const fs::path& folder) {
  fs::create_directories(folder / "callsign");
  for (const EmbeddedFile& header : embedded_headers()) {
    os::replace_file(folder / "callsign" / header.name, header.text);
  }
}

os::LockedDirectory make_workspace() {
  const std::string prefix = "callsign-compile-";
  os::LockedDirectory::remove_abandoned(prefix);
  return os::LockedDirectory(prefix);
}

std::string run_compiler(os::Command command, Duration time_limit) {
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
  // These are how g++, clang++ and nvcc report that the compiler proper was killed.
  if (output.status->signal != 0 || says("signal terminated program") ||
      says("failed due to signal") || says("died due to signal 9")) {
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
  for (const char* name :
       {"GCC_EXEC_PREFIX", "COMPILER_PATH", "CCC_OVERRIDE_OPTIONS", "LIBRARY_PATH", "LD_RUN_PATH",
        "NVCC_CCBIN", "NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS"}) {
    facts.push_back(os::environment(name).value_or(""));
  }
  return digest({facts.begin(), facts.end()});
}

void require_unchanged(const Toolchain& toolchain) {
  for (const auto& [path, contents] : toolchain.relies_on) {
    std::error_code ignored;
    if (!fs::exists(path, ignored) || digest_of_file(path) != contents) {
      throw BadFile(fmt::format(
          "{} has changed since the worker loaded its modules; run callsign reload", path));
    }
  }
}

}  // namespace callsign::worker
