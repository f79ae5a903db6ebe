#include "programs/python_files.hpp"

#include "bounds.hpp"
#include "os/file.hpp"

#include <callsign/error.hpp>

#include <algorithm>
#include <deque>
#include <set>
#include <sstream>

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

/// Lists up to `most` entries, sorted by name. A folder with more is taken to hold data.
std::vector<fs::directory_entry> first_entries(const fs::path& folder, std::size_t most) {
  std::vector<fs::directory_entry> entries;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end;
       !error && entry != end && entries.size() < most; entry.increment(error)) {
    entries.push_back(*entry);
  }
  std::ranges::sort(entries);
  return entries;
}

bool has_any(std::string_view text, std::initializer_list<std::string_view> parts) {
  return std::ranges::any_of(
      parts, [&](std::string_view part) { return text.find(part) != std::string_view::npos; });
}

}  // namespace

std::vector<std::string> generated_names(const std::string& source) {
  std::vector<std::string> patterns;
  if (!has_any(source, {"write", "shutil.", "dump(", "file="})) {
    return patterns;
  }
  std::istringstream lines(source);
  for (std::string line; std::getline(lines, line);) {
    if (has_any(line, {"spec_from_file_location", "SourceFileLoader", "run_path", "executable"})) {
      continue;
    }
    for (std::size_t end = line.find(".py"); end != std::string::npos;
         end = line.find(".py", end + 1)) {
      if (line[end + 3] == '"' || line[end + 3] == '\'') {
        const std::size_t start = line.find_last_of("\"'/", end) + 1;
        const std::string stem = line.substr(start, end - start);
        const std::size_t blank = stem.empty() ? 0 : stem.find_first_of("{%*");
        patterns.push_back(stem.substr(0, blank) + (blank == std::string::npos ? ".py" : "*.py"));
      }
    }
  }
  return patterns;
}

std::vector<fs::path> find_nearby_files(const std::vector<fs::path>& folders, const char* ending) {
  std::vector<fs::path> files;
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
      if (path.extension() != ending) {
        if (entry.is_directory(error) && may_hold_own_python(path)) {
          waiting.push_back(path);
        }
      } else if (files.size() < bounds::max_python_files && entry.is_regular_file(error)) {
        files.push_back(entry.is_symlink(error) ? fs::canonical(path, error) : path);
      }
    }
  }
  return files;
}

PythonFiles read_python_files(const std::vector<fs::path>& folders) {
  PythonFiles files;
  std::size_t bytes_left = bounds::max_python_bytes;
  for (const fs::path& path : find_nearby_files(folders, ".py")) {
    try {
      const std::string contents = os::read_file(path, bytes_left);
      bytes_left -= contents.size();
      files[path] = contents;
    } catch (const BadFile&) {
      continue;  // It is unreadable or too large, and is left to Python.
    }
  }
  return files;
}

}  // namespace callsign::worker
