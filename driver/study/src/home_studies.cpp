#include "study/home_studies.hpp"

#include "directory/cluster_directory.hpp"
#include "directory/directory_lock.hpp"
#include "os/file.hpp"
#include "text/digest.hpp"
#include "text/wording.hpp"
#include "text/words.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

namespace callsign::driver {
namespace {

namespace fs = std::filesystem;

/// The name starts with a dot so that it can't clash with a cluster's directory beside it.
fs::path home_of_studies() { return callsign_home() / ".studies"; }

}  // namespace

fs::path make_home_study(const std::string& function) {
  constexpr std::size_t longest_name = 60;
  std::string time = describe_time(std::time(nullptr));
  std::erase_if(time, [](char letter) { return letter == '-' || letter == ':'; });
  std::ranges::replace(time, ' ', '-');
  fs::path directory =
      home_of_studies() / fmt::format("{}-{}-{}", time,
                                      as_identifier(function).substr(0, longest_name),
                                      to_hex(random_bytes(3)));
  if (!os::make_private_directory(callsign_home()) || !os::make_private_directory(directory)) {
    throw BadFile(
        fmt::format("cannot store the study in {}: {}\n  give --study a directory (study= in a "
                    "program), or set CALLSIGN_HOME",
                    home_of_studies().string(), std::strerror(errno)));
  }
  return directory;
}

std::vector<fs::path> list_home_studies() {
  std::vector<fs::path> studies = os::entries_of(home_of_studies());
  std::erase_if(studies, [](const fs::path& entry) { return !fs::is_directory(entry); });
  std::ranges::sort(studies);
  return studies;
}

bool remove_home_study(const fs::path& directory) {
  if (DirectoryLock::writer_of(directory) == DirectoryLock::Writer::alive) {
    return false;
  }
  fs::remove_all(directory);
  return true;
}

}  // namespace callsign::driver
