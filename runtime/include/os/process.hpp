// Child processes. They are always exec'd from an argument list, never through a shell.
#pragma once

#include "bounds.hpp"
#include "os/descriptor.hpp"

#include <sys/types.h>

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace callsign::os {

struct Command {
  enum class Group { inherited, own, own_session };

  std::vector<std::string> arguments;
  /// What to execute, if not `arguments[0]` from the PATH.
  std::string program{};
  /// The child's descriptor N is `descriptors[N]`, or /dev/null for -1. It inherits no others.
  std::vector<int> descriptors{-1, 1, 2};
  std::filesystem::path directory{};
  /// NAME=value entries that are added to this process's environment.
  std::vector<std::string> environment{};
  Group group = Group::inherited;
  /// The names of variables that the child doesn't inherit.
  std::vector<std::string> unset{};
  /// Don't wait for the program to load, which a file server may hold up. If it can't be run, the
  /// child says so and exits with 127. This forks, so it is slow in a process with much memory.
  bool starts_in_background = false;
};

struct ExitStatus {
  int code = 0;
  int signal = 0;

  bool succeeded() const { return code == 0 && signal == 0; }
  /// "exited with status 3" or "was killed by SIGSEGV (Segmentation fault)".
  std::string describe() const;
};

/// A child process. The destructor kills it, and its process group too if it leads one.
class Process {
 public:
  explicit Process(const Command& command);
  Process(Process&& other) noexcept;
  Process& operator=(Process&&) = delete;
  ~Process();

  pid_t pid() const { return pid_; }
  void signal(int number) const;
  /// Kills the child and all its descendants.
  void kill() const;
  std::optional<ExitStatus> poll();
  std::optional<ExitStatus> wait_until(Time deadline);
  /// Lets the child outlive this object.
  void release() { pid_ = 0; }

 private:
  bool running() const { return pid_ > 0 && !status_; }
  void reap(int flags);

  pid_t pid_ = 0;
  bool leads_group_;
  std::optional<ExitStatus> status_;
};

/// The file that running `name` in `directory` would execute. Empty if there is none.
std::filesystem::path find_program(const std::string& name,
                                   const std::filesystem::path& directory = {});

struct Captured {
  /// Empty if the time ran out.
  std::optional<ExitStatus> status;
  std::string out;
  std::string err;
};

/// Runs a command to its end. `command.descriptors[0]` is its input.
Captured capture(Command command, Duration time_limit);

/// Returns false if the deadline passes first.
bool wait_readable(int descriptor, Time deadline);

}  // namespace callsign::os
