#include "open_files.hpp"

#include "os/file.hpp"
#include "os/process_table.hpp"

#include <fcntl.h>
#include <fmt/core.h>

#include <fstream>

namespace callsign::worker {

std::map<std::string, bool> files_being_written(pid_t root, const std::filesystem::path& folder) {
  std::map<std::string, bool> files;
  for (const pid_t process : os::process_tree(root)) {
    for (const std::filesystem::path& entry : os::entries_of(fmt::format("/proc/{}/fd", process))) {
      std::error_code closed;
      const std::filesystem::path file = std::filesystem::read_symlink(entry, closed);
      if (!file.string().starts_with(folder.string() + "/")) {
        continue;
      }
      std::ifstream facts(fmt::format("/proc/{}/fdinfo/{}", process, entry.filename().string()));
      int flags = 0;
      for (std::string word; facts >> word && word != "flags:";) {
      }
      facts >> std::oct >> flags;
      if ((flags & O_ACCMODE) != O_RDONLY) {
        bool& appends = files.try_emplace(file.lexically_relative(folder), true).first->second;
        appends = appends && (flags & O_APPEND) != 0;
      }
    }
  }
  return files;
}

}  // namespace callsign::worker
