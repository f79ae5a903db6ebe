#include "os/process.hpp"

#include "os/host.hpp"
#include "os/process_table.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>
#include <sstream>
#include <thread>

namespace callsign::os {
namespace {

class SpawnSettings {
 public:
  explicit SpawnSettings(const Command& command) {
    ::posix_spawn_file_actions_init(&actions);
    ::posix_spawnattr_init(&attributes);
    place_descriptors(command.descriptors);
    if (!command.directory.empty()) {
      ::posix_spawn_file_actions_addchdir_np(&actions, command.directory.c_str());
    }
    sigset_t signals;
    ::sigemptyset(&signals);
    ::posix_spawnattr_setsigmask(&attributes, &signals);
    ::sigfillset(&signals);
    ::posix_spawnattr_setsigdefault(&attributes, &signals);
    int flags = POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF;
    flags |= command.group == Command::Group::own ? POSIX_SPAWN_SETPGROUP : 0;
    flags |= command.group == Command::Group::own_session ? POSIX_SPAWN_SETSID : 0;
    ::posix_spawnattr_setflags(&attributes, static_cast<short>(flags));
  }
  SpawnSettings(const SpawnSettings&) = delete;
  SpawnSettings& operator=(const SpawnSettings&) = delete;
  ~SpawnSettings() {
    ::posix_spawn_file_actions_destroy(&actions);
    ::posix_spawnattr_destroy(&attributes);
  }

  posix_spawn_file_actions_t actions{};
  posix_spawnattr_t attributes{};

 private:
  void place_descriptors(const std::vector<int>& sources) {
    const auto count = static_cast<int>(sources.size());
    int target = 0;
    for (const int source : sources) {
      // Duplicate it above the target numbers first, so that no dup2 overwrites a later source.
      const int copy = source < 0 ? -1 : ::fcntl(source, F_DUPFD_CLOEXEC, count);
      if (copy >= 0) {
        copies_.emplace_back(copy);
        ::posix_spawn_file_actions_adddup2(&actions, copy, target);
      } else if (source < 0 || errno == EBADF) {
        ::posix_spawn_file_actions_addopen(&actions, target, "/dev/null", O_RDWR, 0);
      } else {
        throw_errno("pass a descriptor to a child");
      }
      ++target;
    }
#if __GLIBC_PREREQ(2, 34)
    ::posix_spawn_file_actions_addclosefrom_np(&actions, count);
#endif
  }

  std::vector<Descriptor> copies_;
};

std::vector<char*> pointers_to(const std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (const std::string& text : strings) {
    pointers.push_back(const_cast<char*>(text.c_str()));
  }
  pointers.push_back(nullptr);
  return pointers;
}

std::vector<std::string> environment_of(const Command& command) {
  const std::vector<std::string>& additions = command.environment;
  std::vector<std::string> entries = additions;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view prefix(*entry, std::strcspn(*entry, "=") + 1);
    const auto replaces = [&](const std::string& added) { return added.starts_with(prefix); };
    if (std::ranges::none_of(additions, replaces) &&
        std::ranges::count(command.unset, prefix.substr(0, prefix.size() - 1)) == 0) {
      entries.emplace_back(*entry);
    }
  }
  return entries;
}

/// Like posix_spawn with SpawnSettings. Between fork and exec, only system calls are safe.
pid_t fork_and_exec(const Command& command, const std::string& program,
                    const std::vector<std::string>& environment) {
  const auto count = static_cast<int>(command.descriptors.size());
  const Descriptor nothing(checked(::open("/dev/null", O_RDWR | O_CLOEXEC), "open /dev/null"));
  std::vector<Descriptor> copies;
  copies.reserve(command.descriptors.size());
  for (const int source : command.descriptors) {
    copies.emplace_back(
        checked(::fcntl(source < 0 ? nothing.get() : source, F_DUPFD_CLOEXEC, count),
                "pass a descriptor to a child"));
  }
  const std::vector<char*> arguments = pointers_to(command.arguments);
  const std::vector<char*> variables = pointers_to(environment);
  const std::string failure = "cannot run " + program + "\n";
  sigset_t all;
  sigset_t before;
  ::sigfillset(&all);
  ::pthread_sigmask(SIG_SETMASK, &all, &before);
  const pid_t child = ::fork();
  if (child != 0) {
    const int error = errno;
    ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
    errno = error;
    return checked(child, "start a process");
  }
  if (command.group == Command::Group::own_session) {
    ::setsid();
  } else if (command.group == Command::Group::own) {
    ::setpgid(0, 0);
  }
  for (int target = 0; target < count; ++target) {
    ::dup2(copies[static_cast<std::size_t>(target)].get(), target);
  }
#if __GLIBC_PREREQ(2, 34)
  ::closefrom(count);
#endif
  for (int number = 1; number < NSIG; ++number) {
    ::signal(number, SIG_DFL);
  }
  ::sigprocmask(SIG_UNBLOCK, &all, nullptr);
  if (command.directory.empty() || ::chdir(command.directory.c_str()) == 0) {
    ::execvpe(program.c_str(), arguments.data(), variables.data());
  }
  std::ignore = ::write(STDERR_FILENO, failure.data(), failure.size());
  ::_exit(127);
}

/// Kills the group of a child that has ended. If we are a subreaper, its orphans are our children.
void kill_group(pid_t group) {
  bool has_spared = false;
  for (const pid_t child : children_of(::getpid())) {
    has_spared = (child != group && ::getpgid(child) == group && kill_tree(child)) || has_spared;
  }
  if (!has_spared) {
    ::kill(-group, SIGKILL);
  }
}

bool poll_until(std::span<pollfd> descriptors, Time deadline) {
  while (true) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now()).count();
    const int millis = static_cast<int>(std::clamp<std::int64_t>(left, 0, 60'000));
    if (::poll(descriptors.data(), descriptors.size(), millis) > 0) {
      return true;
    }
    if (left <= 0) {
      return false;
    }
  }
}

}  // namespace

std::string ExitStatus::describe() const {
  if (signal == 0) {
    return fmt::format("exited with status {}", code);
  }
  const char* name = ::sigabbrev_np(signal);
  return name != nullptr ? fmt::format("was killed by SIG{} ({})", name, ::strsignal(signal))
                         : fmt::format("was killed by signal {}", signal);
}

Process::Process(const Command& command)
    : leads_group_(command.group != Command::Group::inherited) {
  const std::string& program = command.program.empty() ? command.arguments.at(0) : command.program;
  const std::vector<std::string> environment = environment_of(command);
  if (command.starts_in_background) {
    pid_ = fork_and_exec(command, program, environment);
    return;
  }
  const SpawnSettings settings(command);
  errno = ::posix_spawnp(&pid_, program.c_str(), &settings.actions, &settings.attributes,
                         pointers_to(command.arguments).data(), pointers_to(environment).data());
  if (errno != 0) {
    throw_errno("run " + program);
  }
}

Process::Process(Process&& other) noexcept
    : pid_(std::exchange(other.pid_, 0)),
      leads_group_(other.leads_group_),
      status_(other.status_) {}

Process::~Process() {
  if (running()) {
    kill();
    reap(0);
  }
}

void Process::signal(int number) const {
  if (running()) {
    ::kill(pid_, number);
  }
}

void Process::kill() const {
  if (running()) {
    kill_tree(pid_);
  }
}

void Process::reap(int flags) {
  siginfo_t info{};
  // The child stays a zombie until its group is killed, so that its pid can't be reused meanwhile.
  if (TEMP_FAILURE_RETRY(
          ::waitid(P_PID, static_cast<id_t>(pid_), &info, WEXITED | WNOWAIT | flags)) < 0) {
    status_ = ExitStatus();  // The program ignores SIGCHLD, or reaped the child itself.
    return;
  }
  if (info.si_pid == 0) {
    return;
  }
  if (leads_group_) {
    kill_group(pid_);
  }
  ::waitpid(pid_, nullptr, 0);
  status_ =
      info.si_code == CLD_EXITED ? ExitStatus{info.si_status, 0} : ExitStatus{0, info.si_status};
}

std::optional<ExitStatus> Process::poll() {
  if (running()) {
    reap(WNOHANG);
  }
  return status_;
}

std::optional<ExitStatus> Process::wait_until(Time deadline) {
  std::chrono::microseconds pause{100};
  while (!poll() && Clock::now() < deadline) {
    std::this_thread::sleep_for(pause);
    pause = std::min(pause * 3 / 2, std::chrono::microseconds(10'000));
  }
  return status_;
}

std::filesystem::path find_program(const std::string& name,
                                   const std::filesystem::path& directory) {
  const bool is_path = name.find('/') != std::string::npos;
  std::istringstream folders(is_path ? "." : environment("PATH").value_or("/bin:/usr/bin"));
  for (std::string folder; std::getline(folders, folder, ':');) {
    const std::filesystem::path file = directory / folder / name;
    if (std::error_code ignored;
        std::filesystem::is_regular_file(file, ignored) && ::access(file.c_str(), X_OK) == 0) {
      return std::filesystem::absolute(file);
    }
  }
  return {};
}

Captured capture(Command command, Duration time_limit) {
  const Time deadline = Clock::now() + time_limit;
  Pipe out = make_pipe();
  Pipe err = make_pipe();
  command.descriptors = {command.descriptors.at(0), out.writer.get(), err.writer.get()};
  Process process(command);
  out.writer = {};
  err.writer = {};

  Captured captured;
  std::array<pollfd, 2> open{{{out.reader.get(), POLLIN, 0}, {err.reader.get(), POLLIN, 0}}};
  while ((open[0].fd >= 0 || open[1].fd >= 0) && Clock::now() < deadline &&
         poll_until(open, deadline)) {
    for (pollfd& stream : open) {
      std::string& text = stream.fd == out.reader.get() ? captured.out : captured.err;
      if (stream.revents != 0 && !read_some(stream.fd, text)) {
        stream.fd = -1;
      }
    }
  }
  captured.status = process.wait_until(deadline);
  return captured;
}

bool wait_readable(int descriptor, Time deadline) {
  pollfd watched{descriptor, POLLIN, 0};
  return poll_until({&watched, 1}, deadline);
}

}  // namespace callsign::os
