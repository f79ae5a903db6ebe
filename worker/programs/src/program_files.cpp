#include "program_files.hpp"

#include "jit/libraries.hpp"
#include "jit/shared_libraries.hpp"
#include "os/file.hpp"
#include "os/host.hpp"
#include "os/memory.hpp"
#include "text/comments.hpp"
#include "text/digest.hpp"

#include <fmt/core.h>
#include <fnmatch.h>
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
  std::ranges::replace_if(
      text, [&](char letter) { return separators.find(letter) != std::string_view::npos; }, ' ');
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

/// Splits Python source into lines without comments, and joins the lines of a multi-line import.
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
  FileSearch(const Program& program, PythonFiles& python)
      : directory_(program.directory()),
        python_(python),
        import_path_{directory_, directory_ / "src"} {
    // An editable install usually points to `src`. PYTHONPATH may name more of the user's folders.
    std::istringstream folders(os::environment("PYTHONPATH").value_or(""));
    for (std::string folder; std::getline(folders, folder, ':');) {
      if (const fs::path path = (directory_ / folder).lexically_normal();
          path.string().starts_with((directory_ / "").string()) &&
          !path.string().ends_with("-packages")) {
        import_path_.insert(path);
      }
    }
  }

  /// Follows the scripts and `-m` modules that a command line or a script names.
  void follow_words(const Words& words, const fs::path& folder) {
    for (std::size_t at = 0; at < words.size(); ++at) {
      if (words[at] == "-m" && at + 1 < words.size()) {
        follow_module(words[at + 1] + ".__main__", directory_);
      } else if (is_script(words[at]) && !is_generated(words[at])) {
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
      return follow_python(file);
    }
    found[file] = digest({contents});
    if (!contents.starts_with("\177ELF")) {
      if (file.extension() == ".sh" || file.extension() == ".bash" || file.extension() == ".R") {
        without_comments[file] = digest({script_without_comments(contents)});
      }
      return follow_shell(std::string(contents), file.parent_path());
    }
    for (const SharedLibrary& library : read_shared_libraries(file, directory_)) {
      if (!library.contents.empty()) {
        found[library.path] = digest({library.contents});
      }
    }
  }

  /// Whether the program seems to write this file itself.
  bool is_generated(const fs::path& file) const {
    return std::ranges::any_of(generated_, [&](const std::string& pattern) {
      return ::fnmatch(pattern.c_str(), file.filename().c_str(), 0) == 0;
    });
  }

  FileDigests found;
  /// Digests that ignore comments, for the files whose comment syntax is known.
  FileDigests without_comments;

 private:
  void follow_shell(const std::string& script, const fs::path& folder) {
    const Words words = split_at(script, "\"'`;&|()=<");
    for (std::size_t at = 0; at < words.size(); ++at) {
      const auto follows = [&](std::size_t back, std::string_view word) {
        return at >= back && words[at - back].ends_with(word);
      };
      const std::size_t redirection = words[at].rfind('>');
      if (redirection != std::string::npos || follows(1, ">") || follows(1, "tee") ||
          follows(2, "cp") || follows(2, "mv")) {
        generated_.push_back(fs::path(words[at].substr(redirection + 1)).filename());
      }
    }
    follow_words(words, folder);
  }

  void follow_python(const fs::path& file) {
    if (found.contains(file)) {
      return;
    }
    if (!python_.contains(file)) {
      python_[file] = os::read_file(file, bounds::max_compiled_bytes);
    }
    const std::string& source = python_.at(file);
    found[file] = digest({source});
    without_comments[file] = digest({python_without_comments(source, RunAs::script)});
    generated_ = generated_ + generated_names(source);
    for (const std::string& statement : statements_of(source)) {
      if (statement.find("sys.path") != std::string::npos) {
        extend_import_path(statement, file.parent_path());
      }
      for (const std::string& name : modules_named_in(statement)) {
        follow_module(name, file.parent_path());
      }
    }
  }

  /// Joins a sys.path statement's strings into a path, and tries it relative to three folders.
  void extend_import_path(const std::string& statement, const fs::path& folder) {
    fs::path joined;
    std::istringstream parts(statement);
    const char quote = statement.find('"') != std::string::npos ? '"' : '\'';
    for (std::string code, text;
         std::getline(parts, code, quote) && std::getline(parts, text, quote);) {
      joined /= text;
    }
    for (const fs::path& base : {directory_, folder, folder.parent_path()}) {
      if (const fs::path path = (base / joined).lexically_normal();
          !path.string().ends_with("-packages")) {
        import_path_.insert(path);
      }
    }
  }

  /// Follows a module and its parent packages. `folder` holds the file that imports it.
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
          if (fs::is_regular_file(candidate, missing) && ::access(candidate.c_str(), R_OK) == 0) {
            follow_python(fs::canonical(candidate));
          }
        }
      }
    }
  }

  fs::path directory_;
  PythonFiles& python_;
  std::set<fs::path> import_path_;
  Words generated_;
};

}  // namespace

ProgramFiles ProgramFiles::read(const Program& program, PythonFiles& python) {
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
  std::erase_if(python, [&](const auto& file) {
    return search.is_generated(file.first) && !search.found.contains(file.first);
  });
  ProgramFiles files{"", {"", callsign::digest({digests})}, std::move(search.found), {}};
  std::multiset<std::string> others;
  std::multiset<std::string> code;
  for (const auto& [path, file_digest] : files.files) {
    code.insert(search.without_comments.try_emplace(path, file_digest).first->second);
    if (!named.contains(path)) {
      others.insert(file_digest);
    }
    if (named.contains(path) || !python.contains(path) || !program.runs_python_directly()) {
      files.read_from_disk.push_back(path);
    }
  }
  files.digest = callsign::digest({std::accumulate(others.begin(), others.end(), digests)});
  files.study_keys.code = callsign::digest({code.begin(), code.end()});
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
