#include "jit/libraries.hpp"

#include "os/file.hpp"
#include "os/memory.hpp"
#include "text/digest.hpp"

#include <callsign/error.hpp>

#include <algorithm>

namespace callsign::worker {
namespace {

namespace fs = std::filesystem;

bool is_copied(const fs::path& file) {
  return file.extension() == ".a" || file.extension() == ".o";
}

void refuse_thin_archive(const std::string& file) {
  if (os::as_text(os::map_file(os::open_for_reading(file).get()).bytes()).starts_with("!<thin>")) {
    throw BadFile(file +
                  " is a thin archive, whose members could change unnoticed; make it "
                  "without ar's T");
  }
}

/// The names that the linker tries for -lNAME, in its order.
Words file_names(const std::string& name, bool wants_static) {
  if (name.starts_with(':')) {
    return {name.substr(1)};
  }
  const std::string stem = "lib" + name;
  return wants_static ? Words{stem + ".a"} : Words{stem + ".so", stem + ".a"};
}

std::string find_in(const Words& folders, const Words& names) {
  for (const std::string& folder : folders) {
    for (const std::string& name : names) {
      std::error_code ignored;
      if (const fs::path file = fs::path(folder) / name; fs::exists(file, ignored)) {
        return file;
      }
    }
  }
  return "";
}

}  // namespace

std::string digest_of_file(const fs::path& path) {
  return digest({os::as_text(os::map_file(os::open_for_reading(path).get()).bytes())});
}

Libraries resolve_libraries(const Words& flags,
                            const std::function<std::string(const std::string&)>& find_in_system) {
  Words folders;
  for (const std::string& flag : flags) {
    if (flag.starts_with("-L")) {
      folders.push_back(flag.substr(2));
    }
  }
  Libraries libraries{flags, {}, {}, {}, {}};
  bool wants_static = false;
  for (auto flag = flags.begin(); flag != flags.end(); ++flag) {
    wants_static = flag->ends_with("-Bstatic") || (wants_static && !flag->ends_with("-Bdynamic"));
    const bool is_file =
        flag->starts_with('/') && (flag == flags.begin() || flag[-1] != "-Xlinker");
    const Words names =
        flag->starts_with("-l") ? file_names(flag->substr(2), wants_static) : Words();
    std::string file = is_file ? *flag : find_in(folders, names);
    const bool is_own = !file.empty();
    for (auto name = names.begin(); file.empty() && name != names.end(); ++name) {
      file = find_in_system(*name);
    }
    if (is_copied(file)) {
      refuse_thin_archive(file);
      libraries.identity.push_back(libraries.copied[file] = digest_of_file(file));
      if (is_own) {
        libraries.own.push_back(libraries.identity.back());
      }
    } else if (is_own) {
      libraries.flags.insert(libraries.flags.end(),
                             {"-Xlinker", "-rpath", "-Xlinker", fs::path(file).parent_path()});
      libraries.identity.push_back(file);
      libraries.shared.push_back(file);
    } else if (!flag->starts_with("-L")) {
      libraries.identity.push_back(*flag);
    }
  }
  return libraries;
}

}  // namespace callsign::worker
