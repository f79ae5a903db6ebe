#include "os/process_table.hpp"

#include "os/file.hpp"

#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <sstream>

namespace callsign::os {
namespace {

namespace fs = std::filesystem;

fs::path entry_of(pid_t pid) { return fs::path("/proc") / std::to_string(pid); }

/// The fields of /proc/PID/stat after the name, which may itself hold spaces: state, parent, ...
std::vector<std::string> stat_fields(const fs::path& entry) {
  std::string line;
  std::getline(std::ifstream(entry / "stat"), line, '\0');
  std::istringstream rest(line.substr(line.rfind(')') + 1));
  return {std::istream_iterator<std::string>(rest), {}};
}

}  // namespace

std::vector<pid_t> children_of(pid_t parent) {
  std::vector<pid_t> children;
  if (::access("/proc/thread-self/children", R_OK) == 0) {
    for (const fs::path& thread : entries_of(entry_of(parent) / "task")) {
      std::ifstream listed(thread / "children");
      children.insert(children.end(), std::istream_iterator<pid_t>(listed), {});
    }
    return children;
  }
  for (const fs::path& entry : entries_of("/proc")) {
    const auto pid = static_cast<pid_t>(std::strtol(entry.filename().c_str(), nullptr, 10));
    const std::vector<std::string> fields =
        pid > 0 ? stat_fields(entry) : std::vector<std::string>();
    if (fields.size() > 1 && fields[1] == std::to_string(parent)) {
      children.push_back(pid);
    }
  }
  return children;
}

std::vector<pid_t> process_tree(pid_t root) {
  std::vector<pid_t> tree{root};
  for (std::size_t next = 0; next < tree.size(); ++next) {
    const std::vector<pid_t> children = children_of(tree[next]);
    tree.insert(tree.end(), children.begin(), children.end());
  }
  return tree;
}

std::string command_line(pid_t pid) {
  std::string command;
  std::getline(std::ifstream(entry_of(pid) / "cmdline"), command);
  return command;
}

bool handles_signal(pid_t pid, int signal) {
  constexpr std::size_t caught_signals_field = 31;
  const std::vector<std::string> fields = stat_fields(entry_of(pid));
  return fields.size() > caught_signals_field &&
         (std::stoull(fields[caught_signals_field]) >> (signal - 1) & 1U) != 0;
}

bool is_resource_tracker(pid_t pid) {
  const std::string command = command_line(pid);
  return command.find("resource_tracker import main") != std::string::npos ||
         std::string_view(command.c_str()).ends_with("/torch_shm_manager");
}

bool kill_tree(pid_t root) {
  if (is_resource_tracker(root)) {
    return true;
  }
  // A stopped process neither forks nor reaps, so its list of children can't change meanwhile.
  ::kill(root, SIGSTOP);
  bool has_spared = false;
  for (const pid_t child : children_of(root)) {
    has_spared = kill_tree(child) || has_spared;
  }
  ::kill(root, SIGKILL);
  return has_spared;
}

std::uint64_t private_memory_bytes(pid_t pid) {
  std::uint64_t size = 0;
  std::uint64_t resident = 0;
  std::uint64_t shared = 0;
  std::ifstream(entry_of(pid) / "statm") >> size >> resident >> shared;
  return (resident - std::min(resident, shared)) * static_cast<std::uint64_t>(::getpagesize());
}

std::uint64_t tree_memory_bytes(pid_t root) {
  std::uint64_t total = 0;
  for (const pid_t member : process_tree(root)) {
    total += private_memory_bytes(member);
  }
  return total;
}

std::string boot_identity() {
  std::string boot;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> boot;
  return boot + "/";
}

std::string process_identity(pid_t pid) {
  constexpr std::size_t start_time_field = 19;
  const std::vector<std::string> fields = stat_fields(entry_of(pid));
  if (fields.size() <= start_time_field || fields[0] == "Z") {
    return "";
  }
  return boot_identity() + fields[start_time_field];
}

}  // namespace callsign::os
