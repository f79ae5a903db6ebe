#include "os/subprocess.hpp"

#include "os/interruptible.hpp"
#include "os/memory.hpp"
#include "text/utf8.hpp"
#include "text/wording.hpp"

#include <fmt/core.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <sstream>
#include <thread>

namespace callsign {
namespace {

void read_all_waiting(int descriptor, std::string& text, std::size_t kept_bytes) {
  while (os::wait_readable(descriptor, {}) && os::read_some(descriptor, text)) {
    text.erase(0, text.size() - std::min(text.size(), kept_bytes));
  }
}

}  // namespace

Subprocess::Subprocess(const Words& command, const os::Descriptor& input) try {
  // Use a socket, not a pipe, so that writes can suppress SIGPIPE.
  std::array<int, 2> ends{};
  os::checked(::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()), "make a socket");
  socket_ = os::Descriptor(ends[0]);
  const os::Descriptor theirs(ends[1]);
  os::Pipe errors = os::make_pipe();
  error_pipe_ = std::move(errors.reader);
  process_.emplace(os::Command{
      .arguments = command,
      .descriptors = {(input ? input : theirs).get(), theirs.get(), errors.writer.get()},
      .group = os::Command::Group::own_session});
} catch (const std::system_error& error) {
  throw Unreachable(error.what());
}

void Subprocess::send(std::string_view text) const {
  while (!text.empty()) {
    const ssize_t sent = ::send(socket_.get(), text.data(), text.size(), MSG_NOSIGNAL);
    if (sent < 0 && errno != EINTR) {
      return;
    }
    text.remove_prefix(static_cast<std::size_t>(std::max<ssize_t>(sent, 0)));
  }
}

void Subprocess::close_input() { ::shutdown(socket_.get(), SHUT_WR); }

std::optional<os::ExitStatus> Subprocess::poll() {
  const std::optional<os::ExitStatus> status = process_->poll();
  read_all_waiting(socket_.get(), output_, mebibyte);
  read_all_waiting(error_pipe_.get(), errors_, bounds::stderr_tail_bytes);
  return status;
}

std::optional<std::string> Subprocess::line_after(std::string_view mark) const {
  const std::size_t start = output_.find(mark);
  const std::size_t end = output_.find('\n', start);
  return end != std::string::npos
             ? std::optional(output_.substr(start + mark.size(), end - start - mark.size()))
             : std::nullopt;
}

std::string run_command(const char* program, const Words& command, const std::string& input) {
  try {
    const os::Descriptor script = os::sealed_segment("callsign-script", input);
    ::lseek(script.get(), 0, SEEK_SET);
    const os::Captured answer = os::capture(
        {.arguments = command, .descriptors = {script.get()}, .group = os::Command::Group::own},
        std::chrono::minutes(2));
    if (!answer.status || !answer.status->succeeded()) {
      throw Unreachable(fmt::format("{} {}{}", program,
                                    answer.status ? answer.status->describe() : "does not answer",
                                    indented_tail(answer.err)));
    }
    return answer.out;
  } catch (const std::system_error& error) {
    throw Unreachable(fmt::format("{}; is it installed, and on the PATH?", error.what()));
  }
}

void pause_briefly(Duration time) {
  for (const Time end = Clock::now() + time; Clock::now() < end; Interruptible::check()) {
    std::this_thread::sleep_for(std::min<Duration>(time, bounds::tick));
  }
}

std::string indented_tail(const std::string& text) {
  std::istringstream lines(
      mend_utf8(text.substr(text.size() - std::min(text.size(), bounds::stderr_tail_bytes))));
  std::string tail;
  for (std::string line; std::getline(lines, line);) {
    if (!trim(line).empty()) {
      tail += "\n    " + line.substr(0, line.find_last_not_of('\r') + 1);
    }
  }
  return tail;
}

}  // namespace callsign
