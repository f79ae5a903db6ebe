#include "programs/program_run.hpp"

#include "os/process.hpp"
#include "programs/checkpoint_directory.hpp"
#include "programs/readings.hpp"
#include "text/wording.hpp"
#include "wire/messages.hpp"

#include <fmt/core.h>
#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>

namespace callsign::worker {
namespace {

using std::chrono::milliseconds;

constexpr milliseconds look_interval{250};
/// The node kills this executor at the end of the grace, and it must clear up before that.
constexpr milliseconds time_to_clear_up{200};
/// Slurm signals the program and the node at once, and the node may take this long to drain.
constexpr milliseconds time_to_drain{500};

/// One attempt of a program.
class Run {
 public:
  Run(const Program& program, const MetricLines& lines, const KeptPython& python,
      const List& arguments, TaskContext& task, const std::optional<Value>& saved)
      : lines_(lines),
        task_(task),
        readings_(saved),
        directory_(saved),
        process_(command(program, python, arguments)) {
    for (Stream& stream : streams_) {
      stream.pipe.writer = {};
      os::set_nonblocking(stream.pipe.reader.get());
    }
  }

  Value finish() {
    while (!is_over()) {
      read_output();
      supervise();
    }
    // This also ends what is left of its group.
    const os::ExitStatus status = process_.wait_until(Time::max()).value_or(os::ExitStatus());
    // A pipe holds little, but an escaped child could keep filling it.
    for (int reads = 0; reads < 64 && (read(streams_[0]) || read(streams_[1])); ++reads) {
    }
    for (Stream& stream : streams_) {
      take_line(stream);
    }
    if (task_.cancelled()) {
      throw Cancelled("the program was stopped");
    }
    // A shell reports its child's death by a signal as 128 or more.
    const bool was_killed = status.signal != 0 || status.code >= 128;
    if ((!status.succeeded() || task_.trial() || task_.draining()) &&
        !(was_killed && directory_.seems_torn())) {
      save(0);
    }
    // Even a status of 0 may only mean that it obeyed the signal.
    if (task_.draining()) {
      throw TaskHandedBack();
    }
    if (!status.succeeded()) {
      const std::string_view tail = trim(tail_);
      const std::string message = fmt::format("the program {}{}{}", status.describe(),
                                              tail.empty() ? "" : wire::output_heading, tail);
      status.signal != 0 ? throw TaskCrashed(message) : throw std::runtime_error(message);
    }
    return readings_.summary();
  }

 private:
  struct Stream {
    int passed_to;
    os::Pipe pipe = os::make_pipe();
    std::string line{};
    bool is_closed = false;
  };

  /// Empty while it runs. It is not reaped, which would kill its group.
  std::optional<siginfo_t> ending() const {
    siginfo_t info{};
    const int result =
        ::waitid(P_PID, static_cast<id_t>(process_.pid()), &info, WEXITED | WNOWAIT | WNOHANG);
    return result < 0 || info.si_pid != 0 ? std::optional(info) : std::nullopt;
  }

  /// A script around the real program dies of SIGTERM at once, while that is still saving.
  bool is_over() {
    const std::optional<siginfo_t> end = ending();
    if (!end) {
      return false;
    }
    const Time now = Clock::now();
    ended_at_ = std::min(ended_at_, now);
    if (is_terminated_) {
      return (streams_[0].is_closed && streams_[1].is_closed) || now >= kill_at_;
    }
    return end->si_code == CLD_EXITED || end->si_status != SIGTERM ||
           now >= ended_at_ + time_to_drain;
  }

  os::Command command(const Program& program, const KeptPython& python,
                      const List& arguments) const {
    const std::optional<std::uint32_t> trial = task_.trial();
    return {.arguments = program.command(arguments, directory_.path(), directory_.scratch()),
            .descriptors = {-1, streams_[0].pipe.writer.get(), streams_[1].pipe.writer.get()},
            .directory = program.directory(),
            .environment =
                python.environment(directory_.scratch()) +
                Words{"CALLSIGN_CHECKPOINT_DIR=" + directory_.path().string(),
                      "CALLSIGN_TRIAL=" + (trial ? std::to_string(*trial) : ""),
                      fmt::format("CALLSIGN_SEED={}", task_.seed()),
                      fmt::format("CALLSIGN_ATTEMPT={}", task_.attempt()), "PYTHONUNBUFFERED=1"},
            .group = os::Command::Group::own};
  }

  void read_output() {
    std::array<pollfd, 2> watched{};
    for (std::size_t at = 0; at < watched.size(); ++at) {
      watched[at] = {streams_[at].is_closed ? -1 : streams_[at].pipe.reader.get(), POLLIN, 0};
    }
    ::poll(watched.data(), watched.size(), streams_[0].is_closed && streams_[1].is_closed ? 2 : 20);
    for (std::size_t at = 0; at < watched.size(); ++at) {
      streams_[at].is_closed =
          streams_[at].is_closed || (watched[at].revents != 0 && !read(streams_[at]));
    }
  }

  bool read(Stream& stream) {
    std::string text;
    if (!os::read_some(stream.pipe.reader.get(), text)) {
      return false;
    }
    os::write_all(stream.passed_to, text);
    tail_ += text;
    tail_.erase(0, tail_.size() - std::min(tail_.size(), bounds::stderr_tail_bytes));
    bool has_reported = false;
    for (const char letter : text) {
      if (letter == '\n' || letter == '\r' || letter == '\b') {
        has_reported = take_line(stream) || has_reported;
      } else if (stream.line.size() < bounds::max_metric_line_bytes) {
        stream.line += letter;
      }
    }
    // A program tends to save just before or after it prints its metrics.
    if (has_reported && Clock::now() >= next_save_) {
      save(process_.pid());
    }
    return true;
  }

  bool take_line(Stream& stream) {
    const std::string line = std::exchange(stream.line, {});
    Dict entries = stream.passed_to == STDOUT_FILENO ? MetricLines::read_json(line) : Dict();
    for (const auto& [name, value] : lines_.match(line)) {
      entries.set(name, value);
    }
    return readings_.take(entries, task_);
  }

  void supervise() {
    const Time now = Clock::now();
    if ((task_.cancelled() || task_.draining()) && !std::exchange(is_terminated_, true)) {
      // To its group, since the command may be a script around the real program.
      ::kill(-process_.pid(), SIGTERM);
    }
    if (task_.cancelled()) {
      kill_at_ = std::min(kill_at_, now + task_.grace() - time_to_clear_up);
      if (now >= kill_at_) {
        process_.kill();
      }
    } else if (now >= std::max(next_look_, next_save_)) {
      next_look_ = now + look_interval;
      if (directory_.is_at_rest()) {
        save(process_.pid());
      }
    }
  }

  /// `writer` is 0 once the program has ended. Before that, it must outlive the look at its files,
  /// or one that it was killed in would seem closed and whole.
  void save(pid_t writer) {
    const Time start = Clock::now();
    const auto is_valid = [&] { return writer == 0 || !ending(); };
    if (std::optional<Value> folder =
            is_valid() ? directory_.take_change(writer, is_valid) : std::nullopt) {
      readings_.add_to(*folder->get_if<Dict>());
      task_.checkpoint(*folder);
    }
    // No output is read meanwhile, so this takes at most a fifth of the time.
    next_save_ = Clock::now() + 4 * (Clock::now() - start);
  }

  const MetricLines& lines_;
  TaskContext& task_;
  Readings readings_;
  std::array<Stream, 2> streams_{{{STDOUT_FILENO}, {STDERR_FILENO}}};
  CheckpointDirectory directory_;
  os::Process process_;
  std::string tail_;
  bool is_terminated_ = false;
  Time ended_at_ = Time::max();
  Time kill_at_ = Time::max();
  Time next_look_{};
  Time next_save_{};
};

}  // namespace

Value run_program(const Program& program, const MetricLines& lines, const KeptPython& python,
                  const List& arguments, TaskContext& task) {
  return Run(program, lines, python, arguments, task, task.restore()).finish();
}

}  // namespace callsign::worker
