#include "launch/source_files.hpp"

#include "directory/cluster_directory.hpp"
#include "os/file.hpp"
#include "os/interruptible.hpp"
#include "os/subprocess.hpp"
#include "text/wording.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <sstream>

namespace callsign::driver {
namespace {

namespace fs = std::filesystem;

constexpr const char* as_ignored = "ignored by git (--sync-include PATH sends one)";
constexpr const char* as_study = "studies (--sync-include PATH sends one)";
constexpr const char* as_private = "keys, .env files and the like, which are never sent";
constexpr const char* as_environment = "virtual environments, which are never sent";
constexpr const char* as_no_file = "links that lead nowhere or in a circle, and special files";

bool is_there(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

/// Whether `one` is an ancestor of `other`, or the same path.
bool lies_above(const fs::path& one, const fs::path& other) {
  return std::mismatch(one.begin(), one.end(), other.begin(), other.end()).first == one.end();
}

/// Returns the file's contents, or "" if it isn't a small file. Throws BadFile.
std::string text_if_small(const fs::path& file) {
  constexpr std::size_t largest_key = 64 * kibibyte;
  std::error_code error;
  return fs::file_size(file, error) <= largest_key && !error ? os::read_file(file, mebibyte) : "";
}

/// Whether `text` begins with `start`, allowing for a byte-order mark.
bool opens_with(const std::string& text, const char* start) { return text.find(start) <= 3; }

bool is_cluster_key(const std::string& text) { return opens_with(text, "callsign-key-"); }

/// Whether the file holds a private key: a cluster's, PEM, PGP, PuTTY or a cloud service account's.
/// Source files are exempt, so they are sent even if they quote a key.
bool holds_key(const fs::path& file) {
  const std::set<fs::path> of_source{".cpp", ".cu", ".cuh", ".h", ".hpp", ".py", ".sh"};
  const std::string text = of_source.contains(file.extension()) ? "" : text_if_small(file);
  const auto has = [&](const char* words) { return text.find(words) != std::string::npos; };
  return is_cluster_key(text) || opens_with(text, "PuTTY-User-Key-File") ||
         ((has("PRIVATE KEY-----") || has("PRIVATE KEY BLOCK-----")) &&
          (opens_with(text, "-----BEGIN ") || has("\n-----BEGIN ") || has("\"private_key\"")));
}

bool has_private_name(const std::string& name, bool is_folder) {
  const std::set<std::string_view> names{
      ".aws",  ".callsign", ".envrc",  ".git", ".git-credentials", ".gnupg", ".huggingface",
      ".kube", ".netrc",    ".pypirc", ".ssh"};
  const bool is_env_file =
      name.ends_with(".env") ||
      (name.starts_with(".env") && std::isalpha(static_cast<unsigned char>(name[4])) == 0);
  return names.contains(name) || name.starts_with(".callsign-") || (!is_folder && is_env_file);
}

/// Returns why `path` must never be sent, or null if it may be.
const char* reason_to_withhold(const fs::path& path) {
  std::error_code ignored;
  const bool is_folder = fs::is_directory(path, ignored);
  if (is_folder && (is_there(path / "pyvenv.cfg") || is_there(path / "conda-meta"))) {
    return as_environment;
  }
  const bool is_private =
      has_private_name(path.filename(), is_folder) ||
      (is_folder && (fs::equivalent(path, callsign_home(), ignored) ||
                     (is_there(path / "workers") && is_cluster_key(text_if_small(path / "key")))));
  return is_private ? as_private : nullptr;
}

/// The paths in a folder that git ignores. Throws Unreachable or std::system_error.
std::string ask_what_git_ignores(const fs::path& folder) {
  Words git{"git", "-C", folder};
  const os::TemporaryDirectory empty;
  // If the enclosing repository ignores this folder, apply only the folder's own ignore rules.
  if (const os::Captured check = os::capture(
          {.arguments = git + Words{"check-ignore", "--quiet", "."}}, bounds::launch_time);
      check.status && check.status->succeeded()) {
    run_command("git", {"git", "init", "--quiet", "--bare", empty.path()});
    git = git + Words{"--git-dir", empty.path(), "--work-tree", "."};
  }
  return run_command("git", git + Words{"ls-files", "-z", "--others", "--ignored",
                                        "--exclude-standard", "--directory"});
}

bool is_in_repository(fs::path folder) {
  for (; !is_there(folder / ".git"); folder = folder.parent_path()) {
    if (!folder.has_relative_path()) {
      return false;
    }
  }
  return true;
}

class Walk {
 public:
  Walk(SourceFiles& files, const std::set<std::string>& include)
      : files_(files), include_(include) {}

  /// `prefix` is empty or ends in a slash. If `ignored_as` is set, only included paths are sent.
  void enter(const std::string& prefix, const char* ignored_as, bool is_included) {
    const fs::path folder = files_.folder / prefix;
    if (!is_included &&
        (prefix.empty() ? is_in_repository(files_.folder) : is_there(folder / ".git"))) {
      ask_git(prefix);
    }
    std::set<std::string> names;
    for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
      names.insert(entry.path().filename());
    }
    names.erase(".git");
    names.erase("__pycache__");
    entered_.push_back(fs::canonical(folder));
    for (const std::string& name : names) {
      visit(prefix + name, ignored_as, is_included || include_.contains(prefix + name));
    }
    entered_.pop_back();
    Interruptible::check();
  }

 private:
  void ask_git(const std::string& prefix) {
    try {
      std::istringstream names(ask_what_git_ignores(files_.folder / prefix));
      for (std::string name; std::getline(names, name, '\0');) {
        ignored_.insert(prefix + name.substr(0, name.find_last_not_of('/') + 1));
      }
    } catch (const std::runtime_error& error) {
      throw BadFile(fmt::format("cannot sync {}, since it is not known what git ignores there: {}",
                                (files_.folder / prefix).string(), error.what()));
    }
  }

  void visit(const std::string& name, const char* ignored_as, bool is_included) {
    const fs::path path = files_.folder / name;
    std::error_code error;
    const fs::path target = fs::canonical(path, error);
    const bool is_folder = fs::is_directory(target, error);
    if (is_folder ? leads_in_circle(target) : !fs::is_regular_file(target, error)) {
      return leave_out(name, as_no_file);
    }
    const std::string shown = is_folder ? name + "/" : name;
    const char* reason = reason_to_withhold(path);
    bool is_ignored = ignored_.contains(name);
    // For a symlink, also check its target and each of the target's parent folders.
    for (fs::path step = target; fs::is_symlink(path) && !lies_above(step, files_.folder);
         step = step.parent_path()) {
      reason = reason != nullptr ? reason : reason_to_withhold(step);
      is_ignored = is_ignored || ignored_.contains(step.lexically_relative(files_.folder));
    }
    if (reason != nullptr) {
      return leave_out(shown, reason);
    }
    if (is_included) {
      ignored_as = nullptr;
    } else if (is_ignored) {
      ignored_as = as_ignored;
    } else if (is_folder && is_there(path / "study.db") && is_there(path / "snapshot.db")) {
      ignored_as = as_study;
    }
    const auto next_included = include_.lower_bound(shown);
    if (ignored_as != nullptr &&
        !(is_folder && next_included != include_.end() && next_included->starts_with(shown))) {
      return leave_out(shown, ignored_as);
    }
    if (is_folder) {
      files_.subfolders.insert(name);
      enter(shown, ignored_as, is_included);
    } else if (holds_key(path)) {
      leave_out(name, as_private);
    } else {
      files_.sizes[name] = fs::file_size(path);
    }
    if (files_.sizes.size() + files_.subfolders.size() > bounds::max_synced_files) {
      throw LimitExceeded(fmt::format(
          "cannot sync {}: it has more than {} files. Have git ignore some, or sync a smaller "
          "folder. The count passed that at {}. The largest so far:{}",
          files_.folder.string(), bounds::max_synced_files, name, files_.describe_largest()));
    }
  }

  /// Whether `target` is a folder that is being walked, or an ancestor of one.
  bool leads_in_circle(const fs::path& target) const {
    return std::ranges::any_of(
        entered_, [&](const fs::path& entered) { return lies_above(target, entered); });
  }

  void leave_out(const std::string& name, const char* reason) {
    files_.left_out[reason].push_back(name);
  }

  SourceFiles& files_;
  const std::set<std::string>& include_;
  std::set<std::string> ignored_;
  std::vector<fs::path> entered_;
};

}  // namespace

SourceFiles SourceFiles::select(const fs::path& folder, const std::set<std::string>& include) {
  SourceFiles files{folder};
  try {
    Walk(files, include).enter("", nullptr, include.contains("."));
  } catch (const fs::filesystem_error& error) {
    throw BadFile(
        fmt::format("cannot sync {}: {}", error.path1().string(), error.code().message()));
  }
  if (files.bytes() > bounds::max_synced_bytes) {
    throw LimitExceeded(fmt::format(
        "cannot sync {}: its files have {}, and the limit is {}. Have git ignore the largest, or "
        "sync a smaller folder:{}",
        folder.string(), describe_bytes(files.bytes()), describe_bytes(bounds::max_synced_bytes),
        files.describe_largest()));
  }
  return files;
}

std::optional<std::string> SourceFiles::relative_path(const fs::path& folder,
                                                      const std::string& path) {
  const fs::path plain = (fs::current_path() / path / "").lexically_normal().parent_path();
  std::error_code ignored;
  // A link that lies in the folder is sent under its own name, wherever it leads.
  for (const fs::path& form :
       {plain, fs::weakly_canonical(plain.parent_path(), ignored) / plain.filename(),
        fs::weakly_canonical(plain, ignored)}) {
    const fs::path relative = form.lexically_relative(folder);
    if (!relative.empty() && *relative.begin() != ".." && is_there(form)) {
      return relative;
    }
  }
  return std::nullopt;
}

std::uint64_t SourceFiles::bytes() const {
  std::uint64_t total = 0;
  for (const auto& [name, size] : sizes) {
    total += size;
  }
  return total;
}

std::string SourceFiles::describe_largest() const {
  std::vector<std::pair<std::string, std::uint64_t>> largest(
      std::min<std::size_t>(sizes.size(), 5));
  std::partial_sort_copy(sizes.begin(), sizes.end(), largest.begin(), largest.end(),
                         [](const auto& a, const auto& b) { return a.second > b.second; });
  std::string lines;
  for (const auto& [name, size] : largest) {
    lines += fmt::format("\n  {} ({})", name, describe_bytes(size));
  }
  return lines;
}

std::string SourceFiles::describe_left_out() const {
  constexpr std::ptrdiff_t most_named = 12;
  std::string lines;
  for (const auto& [reason, names] : left_out) {
    const std::ptrdiff_t rest = std::max<std::ptrdiff_t>(std::ssize(names) - most_named, 0);
    lines +=
        fmt::format("\n  left out, as {}: {}{}", reason, join({names.begin(), names.end() - rest}),
                    rest > 0 ? fmt::format(" and {} more", rest) : "");
  }
  return lines;
}

}  // namespace callsign::driver
