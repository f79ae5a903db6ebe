#include "jit/snapshot.hpp"

#include "compiler_process.hpp"
#include "cuda_compiler.hpp"
#include "jit/module_compiler.hpp"
#include "jit/shared_libraries.hpp"
#include "os/file.hpp"
#include "os/memory.hpp"
#include "release.hpp"
#include "text/comments.hpp"
#include "text/digest.hpp"

#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>
#include <map>
#include <set>
#include <sstream>

namespace callsign::worker {
namespace {

namespace fs = std::filesystem;

struct Preprocessed : Compiler::Preprocessed {
  /// Digest of the text, system headers and macros included. Omits line markers, which hold paths.
  std::string content_digest;
  /// Digest of the user's own files, their include paths, and the user's static libraries.
  std::string build;
  /// Like `build`, but ignores comments.
  std::string code;
  /// Whether a user's file changed so recently that the text may come from its older contents.
  bool unsettled = false;
  FileDigests files{};
  /// Of the compiler's version and the system's headers.
  std::string packages{};
  bool has_entry_point = false;
  /// As in ExecutorSetup::Module.
  bool sets_up = false;
};

/// Adds the installed header that a line marker enters, if it enters one. The compiler's own are
/// left out, since which of them are read depends on the CPU, and so are Callsign's.
void add_system_header(std::string_view marker, std::set<std::string>& headers) {
  const std::size_t first = marker.find('"') + 1;
  const std::size_t end = marker.rfind("\" 1 3");
  const std::string_view path = marker.substr(first, end - first);
  const auto has = [&](const char* part) { return path.find(part) != std::string_view::npos; };
  if (end != std::string_view::npos && !has("/lib/gcc/") && !has("/lib/clang/") &&
      !has("/callsign/")) {
    headers.emplace(path);
  }
}

std::string digest_of_packages(const Toolchain& toolchain, const std::set<std::string>& headers) {
  WideChecksum all;
  all.add_text(release());
  all.add_text(toolchain.version);
  for (const std::string& flag : toolchain.command) {
    // Include paths differ between hosts, and the headers themselves are counted.
    if (flag.starts_with('-') && flag.find('/') == std::string::npos) {
      all.add_text(flag);
    }
  }
  for (const std::string& header : headers) {
    std::error_code ignored;
    if (fs::is_regular_file(header, ignored)) {
      all.add_text(os::read_file(header, bounds::max_compiled_bytes));
    }
  }
  return all.hex();
}

/// Returns the user's file that a line marker such as `# 1 "layers.hpp" 1` enters. System headers,
/// Callsign's included, have a further flag 3 and are skipped.
std::optional<std::string> entered_user_file(std::string_view marker) {
  if (!marker.ends_with("\" 1") || marker.find("\"<") != std::string_view::npos) {
    return std::nullopt;
  }
  const std::size_t first = marker.find('"') + 1;
  const std::string_view escaped = marker.substr(first, marker.size() - first - 3);
  std::string name;
  for (std::size_t at = 0; at < escaped.size(); ++at) {
    const bool is_escape = escaped[at] == '\\' && at + 1 < escaped.size();
    at += is_escape ? 1 : 0;
    if (is_escape && escaped[at] >= '0' && escaped[at] <= '3') {
      name += static_cast<char>(std::stoi(std::string(escaped.substr(at, 3)), nullptr, 8));
      at += 2;
    } else {
      name += escaped[at];
    }
  }
  return fs::path(name).lexically_normal();
}

/// Fingerprints the user's `files`, which are named as the preprocessor names them. `rest` stands
/// for all else that the compiler reads.
void add_own_files(const fs::path& path, const std::map<std::string, std::string>& files,
                   std::string_view rest, Preprocessed& result) {
  const Words& libraries = result.toolchain.libraries.own;
  std::vector<std::string_view> texts{rest};
  std::vector<std::string_view> parts(libraries.begin(), libraries.end());
  // The `// callsign:` flags count as code, though they are written in comments.
  Words code_parts = libraries + flags_named_in(files.at(path.filename()));
  for (const auto& [name, contents] : files) {
    texts.push_back(contents);
    result.files[(path.parent_path() / name).lexically_normal()] = digest({contents});
    // An absolute path, from an -I flag, may differ between hosts.
    const std::string_view short_name =
        std::string_view(name).substr(name.starts_with('/') ? name.rfind('/') : 0);
    parts.insert(parts.end(), {short_name, contents});
    code_parts.insert(code_parts.end(), {std::string(short_name), cpp_without_comments(contents)});
  }
  result.content_digest = digest(texts);
  result.build = digest(parts);
  result.code = digest({code_parts.begin(), code_parts.end()});
}

Preprocessed preprocess(const Compiler& compiler, const fs::path& path) {
  // File systems keep coarse times, and a network one has its own clock.
  const std::time_t recently = std::time(nullptr) - 2;
  const std::string source = os::read_file(path, bounds::max_compiled_bytes);
  Preprocessed result{compiler.preprocess(path, flags_named_in(source)), "", "", ""};
  std::map<std::string, std::string> files{{path.filename(), ""}};
  std::string code;
  std::set<std::string> system_headers;
  std::istringstream lines(result.text);
  for (std::string line; std::getline(lines, line);) {
    const bool is_marker = line.size() > 2 && line.starts_with("# ") &&
                           std::isdigit(static_cast<unsigned char>(line[2])) != 0 &&
                           line.find('"') != std::string::npos;
    if (!is_marker) {
      code += line + '\n';
    } else if (const auto file = entered_user_file(line)) {
      files.emplace(*file, "");
    } else {
      add_system_header(line, system_headers);
    }
  }
  result.packages = digest_of_packages(result.toolchain, system_headers);
  for (auto& [name, contents] : files) {
    const fs::path file = path.parent_path() / name;
    contents = file == path ? source : os::read_file(file, bounds::max_compiled_bytes);
    struct stat status {};
    result.unsettled =
        result.unsettled || ::stat(file.c_str(), &status) != 0 || status.st_ctime >= recently;
  }
  // A line of a raw string may be mistaken for a marker, so the files are hashed as well.
  add_own_files(path, files, code, result);
  result.has_entry_point = result.text.find("callsign_declare") != std::string::npos;
  result.sets_up = result.has_entry_point && does_more_than_register(result.text);
  return result;
}

Preprocessed read_cuda(const CompilerSettings& settings, const fs::path& path) {
  CudaSource source = read_cuda_source(path, settings);
  Preprocessed result{{std::move(source.snapshot), std::move(source.toolchain)}, "", "", ""};
  // The text is not preprocessed, so each file's name matters as well as its contents.
  Words rest{source.installed};
  for (const auto& [name, contents] : source.files) {
    rest.push_back(name);
    result.has_entry_point =
        result.has_entry_point || contents.find("CALLSIGN_MODULE") != std::string::npos;
  }
  source.files.emplace(path.filename(), source.files.at(as_input(path.filename())));
  add_own_files(path, source.files, digest({rest.begin(), rest.end()}), result);
  result.packages = digest({release(), result.toolchain.version, source.installed});
  // A macro may hide what the body does.
  result.sets_up = true;
  return result;
}

/// Preprocesses until the fingerprint and the text come from the same versions of the files.
Preprocessed preprocess_consistently(const Compiler& compiler, const fs::path& path) {
  constexpr int max_tries = 5;
  Preprocessed last = preprocess(compiler, path);
  for (int tries = 1; last.unsettled; ++tries) {
    if (tries == max_tries) {
      throw BadFile(path.string() + " or a file that it includes keeps changing");
    }
    const std::string earlier_build = last.build;
    last = preprocess(compiler, path);
    last.unsettled = last.unsettled && last.build != earlier_build;
  }
  return last;
}

/// Reads the flags rather than the compiled module, since only kernel variants may link a library.
std::vector<SharedLibrary> libraries_of_flags(const Words& files, const fs::path& folder) {
  std::vector<SharedLibrary> libraries;
  for (const fs::path file : files) {
    if (!is_own_library(file, folder)) {
      continue;
    }
    const std::string contents = os::read_file(file, bounds::max_own_library_bytes);
    // A file with a library's name may be a linker script.
    if (contents.starts_with("\177ELF")) {
      libraries.push_back({file.filename(), file, contents});
      const std::vector<SharedLibrary> linked = read_shared_libraries(file, folder);
      libraries.insert(libraries.end(), linked.begin(), linked.end());
    }
  }
  return libraries;
}

class Snapshotter {
 public:
  Snapshotter(const CompilerSettings& compiler, const std::function<void(const std::string&)>& say)
      : settings_(compiler), say_(say) {}

  void add(const std::string& path) {
    const os::Descriptor file = os::open_for_reading(path);
    const os::Buffer contents = os::map_file(file.get());
    if (os::as_text(contents.bytes()).starts_with("\177ELF")) {
      add_library(path, os::as_text(contents.bytes()));
    } else if (is_cpp_source(path)) {
      try {
        add_source(path);
      } catch (const CompileError& error) {
        throw BadFile(fmt::format("the module {} does not compile: {}", path, error.what()));
      } catch (const BadOption& error) {
        throw BadFile(fmt::format("cannot compile the module {}: {}", path, error.what()));
      }
    } else {
      throw BadFile(
          fmt::format("{} is not a module: it is not a shared library, C++ source (.cpp, .cc, "
                      ".cxx), CUDA source (.cu) or Python (.py)",
                      path));
    }
  }

  Snapshot snapshot;

 private:
  void add_library(const std::string& path, std::string_view contents) {
    os::Descriptor copy = os::sealed_segment("callsign-module", contents);
    // Hash the copy, since the file may change meanwhile.
    const std::string build = digest_of_file(os::path_of(copy.get()));
    snapshot.setup.modules.push_back({{path, build, {build, build}}, fs::absolute(path), build});
    snapshot.modules.push_back({std::move(copy), {}});
    snapshot.files[fs::absolute(path).lexically_normal()] = build;
    add_shared_libraries(
        read_shared_libraries(fs::absolute(path), fs::absolute(path).parent_path()));
  }

  void add_source(const std::string& path) {
    ExecutorSetup& setup = snapshot.setup;
    const fs::path absolute = fs::absolute(path);
    const bool is_cuda = absolute.extension() == ".cu";
    if (!is_cuda && !compiler_) {
      compiler_.emplace(settings_);
    }
    setup.cache = cache_from_environment();
    const Preprocessed source =
        is_cuda ? read_cuda(settings_, absolute) : preprocess_consistently(*compiler_, absolute);
    if (!source.has_entry_point) {
      throw BadFile(fmt::format("the module {} has no CALLSIGN_MODULE(registry) {{ ... }}", path));
    }
    setup.modules.push_back({{path, source.build, {source.code, source.build}, source.packages},
                             absolute,
                             source.content_digest,
                             source.toolchain,
                             {},
                             source.sets_up});
    os::Descriptor text = os::sealed_segment("callsign-source", source.text);
    os::Descriptor precompiled;
    const auto compiling = [&] {
      say_("compiling " + path);
      // New code's variants are still to be compiled, while cached code's are probably cached too.
      const bool has_kernels = !is_cuda && source.text.find(".add_kernel") != std::string::npos;
      if (const std::string header = has_kernels ? precompile(source.toolchain, source.text) : "";
          !header.empty()) {
        precompiled = os::sealed_segment("callsign-precompiled", header);
        setup.modules.back().precompiled = os::path_for_children(precompiled.get());
      }
    };
    const DiskCache::Found library =
        ModuleCompiler(setup.modules.back(), text.get(), setup.cache).module({}, compiling);
    snapshot.modules.push_back({os::sealed_segment("callsign-module", library.contents),
                                std::move(text), std::move(precompiled)});
    snapshot.files.insert(source.files.begin(), source.files.end());
    const Libraries& linked = source.toolchain.libraries;
    snapshot.files.insert(linked.copied.begin(), linked.copied.end());
    add_shared_libraries(libraries_of_flags(linked.shared, absolute.parent_path()));
  }

  /// Adds the user's own libraries to the build of the module that was added last.
  void add_shared_libraries(const std::vector<SharedLibrary>& libraries) {
    ExecutorSetup::Module& module = snapshot.setup.modules.back();
    for (const SharedLibrary& library : libraries) {
      if (library.contents.empty()) {
        continue;
      }
      const std::string contents = digest({library.contents});
      const std::string& first = path_by_name_.emplace(library.name, library.path).first->second;
      snapshot.files[library.path] = contents;
      if (snapshot.files.at(first) != contents) {
        throw BadFile(
            fmt::format("the modules link both {} and {}, and one process can hold only "
                        "one library of that name; rename one",
                        first, library.path));
      }
      module.origin.build = digest({module.origin.build, contents});
      module.origin.study_keys.code = digest({module.origin.study_keys.code, contents});
      if (module.shared_libraries.empty()) {
        module.shared_libraries = libraries;
      }
    }
  }

  const CompilerSettings& settings_;
  std::optional<Compiler> compiler_;
  std::map<std::string, std::string> path_by_name_;
  const std::function<void(const std::string&)>& say_;
};

}  // namespace

bool is_cpp_source(const fs::path& path) {
  std::string ending = path.extension();
  if (ending == ".C" || ending == ".cu") {
    return true;
  }
  std::transform(ending.begin(), ending.end(), ending.begin(),
                 [](unsigned char letter) { return std::tolower(letter); });
  return ending == ".cpp" || ending == ".cc" || ending == ".cxx" || ending == ".c++";
}

Snapshot take_snapshot(const std::vector<std::string>& paths, const CompilerSettings& compiler,
                       const std::function<void(const std::string&)>& say) {
  Snapshotter snapshotter(compiler, say);
  for (const std::string& path : paths) {
    snapshotter.add(path);
  }
  return std::move(snapshotter.snapshot);
}

}  // namespace callsign::worker
