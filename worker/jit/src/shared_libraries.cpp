#include "jit/shared_libraries.hpp"

#include "os/file.hpp"
#include "os/process.hpp"

#include <dlfcn.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <sstream>

namespace callsign::worker {
namespace {

namespace fs = std::filesystem;

bool lies_within(const fs::path& file, const fs::path& folder) {
  return std::mismatch(folder.begin(), folder.end(), file.begin(), file.end()).first ==
         folder.end();
}

bool is_in_environment(const fs::path& file) {
  std::error_code ignored;
  for (fs::path folder = file.parent_path(); folder.has_relative_path();
       folder = folder.parent_path()) {
    const fs::path name = folder.filename();
    if (name == "site-packages" || name == "dist-packages" || name == "lib-dynload" ||
        fs::exists(folder / "conda-meta", ignored)) {
      return true;
    }
  }
  return false;
}

bool is_in_system_folder(const fs::path& file) {
  const std::array folders{"/usr", "/lib", "/lib64", "/opt", "/nix", "/snap"};
  return std::ranges::any_of(folders,
                             [&](const char* folder) { return lies_within(file, folder); });
}

/// Whether the path is like one that `make install` creates: lib/libname.so.1.2.
bool looks_installed(const fs::path& file) {
  const fs::path folder = file.parent_path().filename();
  return (folder == "lib" || folder == "lib64") && file.extension() != ".so";
}

bool is_loaded(const fs::path& library) {
  void* handle = ::dlopen(library.c_str(), RTLD_LAZY | RTLD_NOLOAD);
  return handle != nullptr && ::dlclose(handle) == 0;
}

/// Lists the libraries that `file` links, in the format of `ldd`.
std::string loader_listing(const std::string& file) {
  Dl_info loader{};
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the kernel gives the address as a number.
  if (::dladdr(reinterpret_cast<void*>(::getauxval(AT_BASE)), &loader) == 0) {
    return "";
  }
  return os::capture({.arguments = {loader.dli_fname, file},
                      .environment = {"LD_TRACE_LOADED_OBJECTS=1", "LD_PRELOAD="}},
                     bounds::load_time)
      .out;
}

}  // namespace

bool is_own_library(const fs::path& library, const fs::path& folder) {
  std::error_code missing;
  const fs::path file = fs::canonical(library, missing);
  struct stat status {};
  if (missing || ::stat(file.c_str(), &status) != 0 || is_in_environment(file) ||
      static_cast<std::size_t>(status.st_size) > bounds::max_own_library_bytes) {
    return false;
  }
  const fs::path project = fs::weakly_canonical(folder, missing);
  const bool is_in_project = project.has_relative_path() && lies_within(file, project);
  // A library that this process has already loaded isn't copied, or it would be loaded twice.
  return (is_in_project ||
          (status.st_uid == ::geteuid() && !is_in_system_folder(file) && !looks_installed(file))) &&
         !is_loaded(file);
}

std::vector<SharedLibrary> read_shared_libraries(const std::string& file, const fs::path& folder) {
  std::vector<SharedLibrary> libraries;
  std::istringstream lines(loader_listing(file));
  // Each is "\tNAME => PATH (ADDRESS)", or "\tPATH (ADDRESS)" for one that is linked by its path.
  for (std::string line; std::getline(lines, line);) {
    const std::size_t address = line.rfind(" (0x");
    if (address == std::string::npos || line.find('/') == std::string::npos) {
      continue;
    }
    line = line.substr(1, address - 1);
    const std::size_t arrow = line.find(" => ");
    SharedLibrary library{line.substr(0, arrow),
                          fs::absolute(line.substr(arrow == std::string::npos ? 0 : arrow + 4))};
    if (is_own_library(library.path, folder)) {
      library.contents = os::read_file(library.path, bounds::max_own_library_bytes);
    }
    libraries.push_back(std::move(library));
  }
  return libraries;
}

}  // namespace callsign::worker
