#include "programs/python_files.hpp"

#include "bounds.hpp"
#include "os/file.hpp"

#include <callsign/error.hpp>

#include <algorithm>
#include <deque>
#include <set>

namespace callsign::worker {
namespace {

namespace fs = std::filesystem;

bool may_hold_own_python(const fs::path& folder) {
  const std::string name = folder.filename();
  std::error_code ignored;
  return name.find_first_of(".- ") == std::string::npos && (name[0] < '0' || name[0] > '9') &&
         name != "__pycache__" && name != "node_modules" &&
         !fs::exists(folder / "pyvenv.cfg", ignored) && !fs::exists(folder / "conda-meta", ignored);
}

/// In the order of their names. One with more than `most` entries holds data, and is not finished.
std::vector<fs::directory_entry> first_entries(const fs::path& folder, std::size_t most) {
  std::vector<fs::directory_entry> entries;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end;
       !error && entry != end && entries.size() < most; entry.increment(error)) {
    entries.push_back(*entry);
  }
  std::sort(entries.begin(), entries.end());
  return entries;
}

}  // namespace

PythonFiles read_python_files(const std::vector<fs::path>& folders) {
  PythonFiles files;
  std::size_t bytes_left = bounds::max_python_bytes;
  std::size_t entries_seen = 0;
  std::set<fs::path> visited;
  for (std::deque waiting(folders.begin(), folders.end());
       !waiting.empty() && entries_seen < bounds::max_searched_entries; waiting.pop_front()) {
    std::error_code error;
    const fs::path folder = fs::canonical(waiting.front(), error);
    if (error || !visited.insert(folder).second) {
      continue;
    }
    for (const fs::directory_entry& entry : first_entries(folder, bounds::max_python_files)) {
      ++entries_seen;
      const fs::path& path = entry.path();
      if (path.extension() != ".py") {
        if (entry.is_directory(error) && may_hold_own_python(path)) {
          waiting.push_back(path);
        }
      } else if (files.size() < bounds::max_python_files && entry.is_regular_file(error)) {
        try {
          std::string contents = os::read_file(path, bytes_left);
          bytes_left -= contents.size();
          files[entry.is_symlink(error) ? fs::canonical(path, error) : path] = std::move(contents);
        } catch (const BadFile&) {
          continue;  // It is unreadable or too large, and is left to Python.
        }
      }
    }
  }
  return files;
}

}  // namespace callsign::worker
