#include "cuda_compiler.hpp"

#include "compiler_process.hpp"
#include "modules/cuda_driver.hpp"
#include "os/host.hpp"
#include "text/digest.hpp"
#include "text/wording.hpp"
#include "wire/value_codec.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

namespace callsign::worker {
namespace {

namespace fs = std::filesystem;

std::string nvcc_command() {
  const fs::path toolkit = os::environment("CUDA_HOME").value_or("/usr/local/cuda");
  const std::string in_toolkit = toolkit / "bin" / "nvcc";
  std::string command = os::environment("CUDACXX").value_or(
      shell_quoted(os::find_program("nvcc").empty() ? in_toolkit : "nvcc"));
  if (const std::string program = split_compiler_command(command).first.front();
      os::find_program(program).empty()) {
    throw BadOption(fmt::format(
        "{} has no nvcc (there is no program {}); install the CUDA toolkit and put nvcc on the "
        "PATH or in CUDACXX, or give the worker a library from `callsign build`",
        os::host_name(), program));
  }
  return command;
}

bool names_architecture(const std::string& flag) {
  return flag.starts_with("-arch") || flag.starts_with("--gpu-architecture") ||
         flag.starts_with("-gencode") || flag.starts_with("--generate-code");
}

/// Adds the flags that choose the architectures, unless the user's do. Returns their description.
std::string choose_architectures(const CompilerSettings& settings, Words& flags) {
  if (std::ranges::any_of(flags, [](const std::string& flag) {
        return flag == "native" || (names_architecture(flag) && flag.ends_with("=native"));
      })) {
    throw BadOption("leave out -arch=native; the worker compiles for its own GPUs without it");
  }
  if (std::ranges::any_of(flags, names_architecture)) {
    if (!settings.gpu_architectures.empty()) {
      throw BadOption("its flags name an architecture already, so leave out --gpu-arch");
    }
    return "its own architectures";
  }
  const Words wanted = !settings.gpu_architectures.empty() ? settings.gpu_architectures
                                                           : CudaDriver::architectures();
  if (wanted.empty() && settings.needs_gpu_architecture) {
    throw BadOption("this host has no GPU, so name the workers' architecture: --gpu-arch sm_90");
  }
  const std::set<std::string> sorted(wanted.begin(), wanted.end());
  for (const std::string& name : sorted) {
    flags.push_back(fmt::format("-gencode=arch=compute_{},code={}", name.substr(3), name));
    if (settings.portable) {
      // A later GPU's driver can compile this PTX for itself.
      flags.push_back(fmt::format("-gencode=arch=compute_{0},code=compute_{0}", name.substr(3)));
    }
  }
  return sorted.empty() ? "no GPU" : join({sorted.begin(), sorted.end()}, " ");
}

/// The prerequisites of the makefile rule that `nvcc -M` prints, one to a line.
Words files_in_rule(std::string_view rule) {
  Words files;
  rule.remove_prefix(std::min(rule.find(" : ") + 3, rule.size()));
  while (!(rule = trim(rule)).empty()) {
    std::string_view line = rule.substr(0, rule.find('\n'));
    rule.remove_prefix(line.size());
    line.remove_suffix(line.ends_with(" \\") ? 2 : 0);
    std::string& file = files.emplace_back(line);
    for (std::size_t at = 0; (at = file.find("\\ ", at)) != std::string::npos;) {
      file.erase(at, 1);
    }
  }
  return files;
}

/// Whether the word at `at` is a path whose files go into the snapshot.
bool is_own_path(const Words& preprocess, std::size_t at) {
  return at > 0 && (preprocess[at - 1] == "-I" || preprocess[at - 1] == "-include");
}

bool is_own_file(const std::string& file, const Words& preprocess) {
  for (std::size_t at = 0; at < preprocess.size(); ++at) {
    const fs::path path = preprocess[at];
    if (is_own_path(preprocess, at) &&
        file.starts_with(
            ((preprocess[at - 1] == "-I" ? path : path.parent_path()) / "").string())) {
      return true;
    }
  }
  return !file.starts_with('/');
}

CompileFlags flags_for(const fs::path& module, const Words& given) {
  CompileFlags flags;
  // The host's code is for any CPU, so that a cache can be warmed on a host of another kind.
  flags.compile = {"-std=c++20", "-O3", "--extended-lambda", "--expt-relaxed-constexpr",
                   "-Xcompiler=-fPIC,-fvisibility=hidden,-fvisibility-inlines-hidden"};
  flags.add(given, fs::current_path(), false);
  flags.add(flags_named_in(os::read_file(module, bounds::max_compiled_bytes)), module.parent_path(),
            true);
  for (std::size_t at = 1; at < flags.preprocess.size(); ++at) {
    if (flags.preprocess[at - 1] == "-isystem") {
      flags.preprocess[at] = module.parent_path() / flags.preprocess[at];
    }
  }
  return flags;
}

std::string host_compiler_version(const Toolchain& toolchain, const fs::path& workspace) {
  os::replace_file(workspace / "version.cpp", "__VERSION__\n");
  const std::string text =
      run_compiler({.arguments = toolchain.command + Words{"-E", workspace / "version.cpp"}},
                   toolchain.time_limit);
  const std::string_view lines = trim(text);
  return std::string(lines.substr(lines.rfind('\n') + 1));
}

/// Resolves the link flags. The toolkit's libraries, such as cuBLAS, lie beside its headers.
Libraries libraries_for(const Words& flags, const fs::path& toolkit_headers) {
  const fs::path folder = fs::weakly_canonical(toolkit_headers / ".." / "lib");
  bool needs_toolkit = false;
  Libraries libraries = resolve_libraries(flags, [&](const std::string& name) {
    const bool is_there = fs::exists(folder / name);
    needs_toolkit = needs_toolkit || is_there;
    return is_there ? (folder / name).string() : "";
  });
  if (needs_toolkit) {
    libraries.flags.insert(libraries.flags.end(), {"-Xlinker", "-rpath", "-Xlinker", folder});
    libraries.identity.push_back(folder);
  }
  return libraries;
}

/// Writes the user's files below `tree`, at the paths that they have below the root.
void write_tree(const fs::path& tree, const fs::path& directory, const FileDigests& files) {
  for (const auto& [name, contents] : files) {
    const fs::path file = tree / (directory / name).relative_path();
    if (!file.lexically_normal().string().starts_with((tree / "").string())) {
      throw CompileError("the path " + name + " leads above the root; include it by another");
    }
    fs::create_directories(file.parent_path());
    os::replace_file(file, contents);
  }
}

}  // namespace

CudaSource read_cuda_source(const fs::path& module, const CompilerSettings& settings) {
  const auto [program, given_flags] = split_compiler_command(nvcc_command());
  CompileFlags flags = flags_for(module, given_flags);
  CudaSource source;
  Toolchain& toolchain = source.toolchain;
  toolchain.cuda = {flags.preprocess, choose_architectures(settings, flags.compile)};
  toolchain.command = program + flags.compile;
  toolchain.time_limit = settings.time_limit;

  const os::LockedDirectory workspace = make_workspace();
  // The preprocessor may print a system header's path with its links resolved.
  const fs::path headers = fs::canonical(workspace.path());
  write_embedded_headers(headers);
  const fs::path directory = fs::canonical(module.parent_path());
  const std::string main = as_input(module.filename());
  const std::string rule = run_compiler(
      {.arguments = toolchain.command + flags.preprocess +
                    Words{"-M", "-DCALLSIGN_COMPILED_BY_WORKER", "-isystem", headers, main},
       .directory = directory,
       .environment = {"TMPDIR=" + workspace.path().string()}},
      toolchain.time_limit);
  Words installed;
  fs::path toolkit_headers;
  for (const std::string& file : files_in_rule(rule)) {
    if (is_own_file(file, flags.preprocess)) {
      source.files[file] = os::read_file(directory / file, bounds::max_compiled_bytes);
    } else if (file.starts_with(headers.string())) {
      installed.push_back(digest_of_file(file));
    } else {
      installed.push_back(toolchain.relies_on[file] = digest_of_file(file));
    }
    toolkit_headers =
        file.ends_with("/cuda_runtime.h") ? fs::path(file).parent_path() : toolkit_headers;
  }
  source.installed = digest({installed.begin(), installed.end()});
  source.snapshot =
      os::as_text(wire::encode_value(List{pack_words({directory, main}), pack_map(source.files)})
                      .contiguous()
                      .bytes());

  const std::string version =
      run_compiler({.arguments = program + Words{"--version"}}, toolchain.time_limit);
  toolchain.version = "nvcc " + std::string(trim(version).substr(trim(version).rfind(' ') + 1));
  toolchain.libraries = libraries_for(flags.link, toolkit_headers);
  toolchain.relies_on.insert(toolchain.libraries.copied.begin(), toolchain.libraries.copied.end());
  const Words facts = Words{describe_compiler(program, version, toolchain.relies_on),
                            host_compiler_version(toolchain, workspace.path())} +
                      flags.compile + flags.preprocess + toolchain.libraries.identity;
  toolchain.identity = digest({facts.begin(), facts.end()});
  return source;
}

std::string compile_cuda(const Toolchain& toolchain, std::string_view snapshot,
                         const std::string& trailer) {
  const auto parts =
      wire::decode_value(wire::Payload(os::Buffer::copy_of(os::as_bytes(snapshot)))).as<List>();
  const Words place = unpack_words(parts.at(0));
  const fs::path directory = place.at(0);
  const std::string& main = place.at(1);
  FileDigests files = unpack_map(parts.at(1));
  files.at(main) += "\n" + trailer;

  const os::LockedDirectory scratch = make_workspace();
  const fs::path tree = scratch.path() / "tree";
  write_embedded_headers(scratch.path());
  write_tree(tree, directory, files);
  Words preprocess = toolchain.cuda.value_or(Toolchain::Cuda()).preprocess;
  for (std::size_t at = 0; at < preprocess.size(); ++at) {
    if (is_own_path(preprocess, at) && preprocess[at].starts_with('/')) {
      preprocess[at] = tree.string() + preprocess[at];
    }
  }
  const fs::path output = scratch.path() / "module.so";
  require_unchanged(toolchain);
  run_compiler({.arguments = toolchain.command + preprocess +
                             Words{"-DCALLSIGN_COMPILED_BY_WORKER", "-isystem", scratch.path(),
                                   "-shared", "-Xlinker", "-z,defs", "-o", output, main} +
                             toolchain.libraries.flags,
                .directory = tree / directory.relative_path(),
                .environment = {"TMPDIR=" + scratch.path().string()}},
               toolchain.time_limit);
  require_unchanged(toolchain);
  return os::read_file(output, bounds::max_compiled_bytes);
}

}  // namespace callsign::worker
