#include "programs/program_files.hpp"

#include "jit/shared_libraries.hpp"
#include "os/file.hpp"
#include "os/memory.hpp"
#include "text/digest.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <iterator>
#include <numeric>
#include <set>
#include <sstream>

namespace callsign::worker {
namespace {

namespace fs = std::filesystem;

Words split_at(std::string text, std::string_view separators) {
  std::replace_if(
      text.begin(), text.end(),
      [&](char letter) { return separators.find(letter) != std::string_view::npos; }, ' ');
  std::istringstream words(text);
  return {std::istream_iterator<std::string>(words), {}};
}

/// The dotted names in one line of Python that may be modules. It errs towards too many.
Words modules_named_in(const std::string& statement) {
  const Words words = split_at(statement, ",;:()\\\"'");
  Words names;
  std::string package;
  bool is_importing = false;
  for (std::size_t at = 0; at < words.size(); ++at) {
    if (words[at] == "from" && at + 2 < words.size() && words[at + 2] == "import") {
      package = words[at + 1] + (words[at + 1].ends_with('.') ? "" : ".");
    } else if (words[at] == "import" || words[at].ends_with("import_module")) {
      is_importing = true;
    } else if (is_importing) {
      names.push_back(package + words[at]);
    }
  }
  return names;
}

/// Its lines without comments. One that continues an import is joined to it.
Words statements_of(const std::string& source) {
  Words statements;
  bool continues = false;
  std::istringstream lines(source);
  for (std::string line; std::getline(lines, line);) {
    line.resize(std::min(line.find_first_of("#\r"), line.size()));
    std::string& statement = continues ? statements.back() : statements.emplace_back();
    statement += " " + line;
    continues = statement.find("import") != std::string::npos &&
                (line.ends_with('\\') ||
                 ((continues || line.find('(') != std::string::npos) &&
                  statement.find('(') != std::string::npos && line.find(')') == std::string::npos));
  }
  return statements;
}

/// Finds the files that a program reaches from its command.
class FileSearch {
 public:
  FileSearch(const Program& program, const PythonFiles& python)
      : directory_(program.directory()), python_(python), import_path_{directory_} {}

  /// Of a command line or a script.
  void follow_words(const Words& words, const fs::path& folder) {
    for (std::size_t at = 0; at < words.size(); ++at) {
      if (words[at] == "-m" && at + 1 < words.size()) {
        follow_module(words[at + 1] + ".__main__", directory_);
      } else if (is_script(words[at])) {
        follow_script(directory_ / words[at]);
        follow_script(folder / fs::path(words[at]).filename());
      }
    }
  }

  void follow_script(const fs::path& path) {
    std::error_code missing;
    const fs::path file = fs::canonical(path, missing);
    if (missing || !fs::is_regular_file(file, missing) || found.contains(file)) {
      return;
    }
    const os::Buffer mapped = os::map_file(os::open_for_reading(file).get());
    const std::string_view contents = os::as_text(mapped.bytes());
    if (file.extension() == ".py") {
      import_path_.insert(file.parent_path());
      return follow_python(file, python_.contains(file) ? python_.at(file) : std::string(contents));
    }
    found[file] = digest({contents});
    if (!contents.starts_with("\177ELF")) {
      return follow_words(split_at(std::string(contents), "\"'`;&|()=<>"), file.parent_path());
    }
    for (const SharedLibrary& library : read_shared_libraries(file, directory_)) {
      if (!library.contents.empty()) {
        found[library.path] = digest({library.contents});
      }
    }
  }

  FileDigests found;

 private:
  void follow_python(const fs::path& file, const std::string& source) {
    if (found.emplace(file, digest({source})).second) {
      for (const std::string& statement : statements_of(source)) {
        for (const std::string& name : modules_named_in(statement)) {
          follow_module(name, file.parent_path());
        }
      }
    }
  }

  /// And the packages above it. `folder` is that of the file that imports it.
  void follow_module(const std::string& name, fs::path folder) {
    const std::size_t dots = std::min(name.find_first_not_of('.'), name.size());
    for (std::size_t up = 1; up < dots; ++up) {
      folder = folder.parent_path();
    }
    for (fs::path path : dots > 0 ? std::set{folder} : import_path_) {
      for (const std::string& part : split_at(name, ".")) {
        path /= part;
        for (const fs::path& candidate : {path / "__init__.py", fs::path(path) += ".py"}) {
          std::error_code missing;
          if (const auto file = python_.find(fs::canonical(candidate, missing));
              file != python_.end()) {
            follow_python(file->first, file->second);
          }
        }
      }
    }
  }

  fs::path directory_;
  const PythonFiles& python_;
  std::set<fs::path> import_path_;
};

}  // namespace

ProgramFiles ProgramFiles::read(const Program& program, const PythonFiles& python) {
  FileSearch search(program, python);
  std::string digests;
  std::set<std::string> named;
  for (const fs::path& script : program.scripts()) {
    digests += digest_of_file(script);
    named.insert(fs::canonical(script));
    search.follow_script(script);
  }
  // A word may be a whole command for a shell.
  search.follow_words(split_at(shell_line(program.words()), "\"';&|"), program.directory());
  ProgramFiles files{"", std::move(search.found), {}};
  std::multiset<std::string> others;
  for (const auto& [path, file_digest] : files.files) {
    if (!named.contains(path)) {
      others.insert(file_digest);
    }
    if (named.contains(path) || !python.contains(path) || !program.runs_python_directly()) {
      files.read_from_disk.push_back(path);
    }
  }
  files.digest = callsign::digest({std::accumulate(others.begin(), others.end(), digests)});
  return files;
}

void ProgramFiles::require_unchanged() const {
  for (const std::string& path : read_from_disk) {
    if (::access(path.c_str(), R_OK) != 0 || digest_of_file(path) != files.at(path)) {
      throw BuildMismatch(fmt::format(
          "{} has changed since the worker loaded it; undo that, or reload the workers", path));
    }
  }
}

}  // namespace callsign::worker
