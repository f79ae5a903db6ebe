#include "launcher_link.hpp"

#include "directory/launch_report.hpp"
#include "os/file.hpp"
#include "os/process.hpp"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>

namespace callsign::worker {
namespace {

os::Descriptor copy_of(int descriptor) {
  return os::Descriptor(
      os::checked(::fcntl(descriptor, F_DUPFD_CLOEXEC, STDERR_FILENO + 1), "find the launcher"));
}

/// Returns in the child only.
os::Descriptor leave_session() {
  os::Pipe kept = os::make_pipe();
  const pid_t child = os::checked(::fork(), "start the worker");
  if (child == 0) {
    ::setsid();
    return std::move(kept.writer);
  }
  kept.writer = {};
  std::string word;
  int status = 0;
  if (!os::read_some(kept.reader.get(), word)) {
    ::waitpid(child, &status, 0);
  }
  std::_Exit(WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
}

}  // namespace

LauncherLink::LauncherLink(Launch launch) : launch_(launch) {
  if (launch == Launch::remote) {
    parent_ = leave_session();
    input_ = copy_of(STDIN_FILENO);
    output_ = copy_of(STDOUT_FILENO);
    ::dup2(os::Descriptor(::open("/dev/null", O_RDONLY | O_CLOEXEC)).get(), STDIN_FILENO);
  } else if (launch == Launch::owned || launch == Launch::detached) {
    output_ = copy_of(launcher_descriptor);
    ::close(launcher_descriptor);
  }
}

std::string LauncherLink::read_line() {
  while (unread_.find('\n') == std::string::npos && unread_.size() < bounds::max_text_file_bytes &&
         os::read_some(input_ ? input_.get() : output_.get(), unread_)) {
  }
  std::string line = unread_.substr(0, unread_.find('\n'));
  unread_.erase(0, line.size() + 1);
  return line;
}

std::string LauncherLink::read_script_arguments(const std::string& source) {
  if (source.empty() || source == "-") {
    return source.empty() ? "" : read_line();
  }
  const os::Descriptor passed(source == os::path_of(arguments_descriptor) ? arguments_descriptor
                                                                          : -1);
  return os::read_file(source, bounds::max_text_file_bytes);
}

transport::ClusterKey LauncherLink::read_key() {
  return transport::ClusterKey::parse(read_line(), "what the launcher sent");
}

bool LauncherLink::tell(const std::string& report) {
  const os::Descriptor output = std::move(output_);
  if (output) {
    os::write_all(output.get(), launch_ == Launch::remote
                                    ? "\n" + std::string(report_mark) + report + "\n"
                                    : report);
  }
  return static_cast<bool>(output);
}

bool LauncherLink::has_given_up() {
  if (!input_ || !os::wait_readable(input_.get(), {})) {
    return false;
  }
  const os::Descriptor input = std::move(input_);
  std::string word;
  if (!os::read_some(input.get(), word)) {
    return true;
  }
  // A failure is harmless: if the parent has gone, so has the SSH session.
  [[maybe_unused]] const ssize_t written = ::write(std::exchange(parent_, {}).get(), "k", 1);
  return false;
}

}  // namespace callsign::worker
