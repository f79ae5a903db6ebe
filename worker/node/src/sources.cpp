#include "node/sources.hpp"

#include "jit/disk_cache.hpp"
#include "os/file.hpp"
#include "os/host.hpp"
#include "os/process.hpp"
#include "programs/program.hpp"

#include <algorithm>
#include <cctype>
#include <sstream>

namespace callsign::worker {
namespace {

namespace fs = std::filesystem;

/// Removes the working directory from sys.path first, so no file there shadows Callsign's imports.
constexpr const char* start_python = R"(import sys
sys.path[:] = filter(None, sys.path)
try:
    from callsign._executor import main
except ImportError as error:
    sys.exit("%s cannot import callsign (%s); install callsign-runtime there, or choose another "
             "interpreter with --python" % (sys.executable, error))
main())";

std::string python_of(const Sources& sources) {
  return !sources.python.empty() ? sources.python
                                 : os::environment("CALLSIGN_PYTHON").value_or("python3");
}

Snapshot program_snapshot(const Sources& sources) {
  Snapshot snapshot;
  const ExecutorSetup::Programs settings{
      fs::absolute(sources.program_directory.empty() ? "." : sources.program_directory)
          .lexically_normal(),
      python_of(sources), sources.metric_patterns};
  for (const std::string& text : sources.programs) {
    // Parse it now, so that a mistake is reported before any executor starts.
    std::ignore = Program(text, settings);
    snapshot.setup.modules.push_back({{text}});
  }
  snapshot.setup.programs = settings;
  return snapshot;
}

/// Only Python can say which files a module imports, so the first executor completes this.
Snapshot python_snapshot(const Sources& sources, const std::vector<std::string>& modules) {
  if (os::find_program(python_of(sources)).empty()) {
    throw BadFile("cannot run " + python_of(sources) + "; choose an interpreter with --python");
  }
  Snapshot snapshot;
  for (const std::string& module : modules) {
    snapshot.setup.modules.push_back({{module}});
  }
  snapshot.setup.script_arguments = sources.script_arguments;
  snapshot.setup.cache = cache_from_environment();
  snapshot.interpreter = {python_of(sources),          "-u", "-Xfaulthandler", "-c", start_python,
                          std::to_string(link_version)};
  snapshot.interpreter.insert(snapshot.interpreter.end(), sources.import_path.begin(),
                              sources.import_path.end());
  return snapshot;
}

/// "@/PATH" stands for the modules that this file lists, one to a line. A notebook adds to its
/// list.
Words with_lists_read(const Words& given) {
  Words modules;
  for (const std::string& module : given) {
    if (!module.starts_with("@/")) {
      modules.push_back(module);
      continue;
    }
    std::istringstream lines(os::read_file(module.substr(1), mebibyte));
    for (std::string line; std::getline(lines, line);) {
      // The user may have deleted or renamed it since.
      if (std::error_code ignored; fs::exists(line, ignored)) {
        modules.push_back(line);
      }
    }
  }
  return modules;
}

}  // namespace

bool is_python(const std::string& module) {
  const fs::path path(module);
  std::error_code ignored;
  if (path.extension() == ".py" || fs::exists(path / "__init__.py", ignored)) {
    return true;
  }
  const auto fits_name = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '_' || letter == '.' || letter >= 0x80;
  };
  return !module.empty() && module.front() != '.' && !fs::is_regular_file(path, ignored) &&
         std::ranges::all_of(module, fits_name) && path.extension() != ".so" &&
         !is_cpp_source(path);
}

std::vector<Snapshot> take_snapshots(const Sources& sources, std::uint32_t cpus,
                                     const std::function<void(const std::string&)>& say) {
  std::vector<std::string> native;
  std::vector<std::string> python;
  for (const std::string& module : with_lists_read(sources.modules)) {
    (is_python(module) ? python : native).push_back(module);
  }
  std::vector<Snapshot> snapshots;
  if (!native.empty()) {
    snapshots.push_back(take_snapshot(native, sources.compiler, say));
  }
  if (!python.empty()) {
    snapshots.push_back(python_snapshot(sources, python));
  }
  if (!sources.programs.empty()) {
    snapshots.push_back(program_snapshot(sources));
  }
  for (Snapshot& snapshot : snapshots) {
    snapshot.setup.cpus = cpus;
    snapshot.setup.build_id = sources.build_id;
  }
  return snapshots;
}

}  // namespace callsign::worker
