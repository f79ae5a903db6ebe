#include "program_run.hpp"

#include "checkpoint_directory.hpp"
#include "folder_sender.hpp"
#include "os/process.hpp"
#include "readings.hpp"
#include "save_watcher.hpp"
#include "termination.hpp"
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

/// The node kills this executor when the grace period ends, so cleanup starts this much earlier.
constexpr milliseconds time_to_clear_up{200};
/// Slurm signals the program and the node together. The node may take this long to start draining.
constexpr milliseconds time_to_drain{500};
/// How long SIGTERM may wait for a save that is under way.
constexpr milliseconds time_to_finish_save{2000};

/// One run of a program.
class Run {
 public:
  Run(const Program& program, const MetricLines& lines, const KeptPython& python,
      const List& arguments, TaskContext& task, FolderSender& sender)
      : lines_(lines),
        task_(task),
        sender_(sender),
        readings_(sender.start().notes),
        directory_(sender.restored(), sender.start()),
        watcher_(directory_.path()),
        process_(command(program, python, arguments)) {
    for (Stream& stream : streams_) {
      if (stream.is_output()) {
        stream.pipe.writer = {};
      }
      os::set_nonblocking(stream.pipe.reader.get());
    }
  }

  /// Throws Cancelled or TaskHandedBack.
  os::ExitStatus wait() {
    while (!is_over()) {
      read_output();
      supervise();
    }
    // This also kills the rest of the program's process group.
    const os::ExitStatus status = process_.wait_until(Time::max()).value_or(os::ExitStatus());
    // A pipe holds little, but an escaped child could keep filling it.
    for (int reads = 0; reads < 64 && (read(streams_[0]) || read(streams_[1]) || read(streams_[2]));
         ++reads) {
    }
    for (Stream& stream : streams_) {
      take_line(stream);
    }
    const bool is_draining = task_.draining();
    if (task_.cancelled()) {
      throw Cancelled("the program was stopped");
    }
    if (is_draining || (status.succeeded() && task_.trial())) {
      save_after_exit(status);
    }
    // Even a status of 0 may only mean that it obeyed the signal.
    if (is_draining) {
      throw TaskHandedBack();
    }
    return status;
  }

  Value result(const os::ExitStatus& status) const {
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

    bool is_output() const { return passed_to >= 0; }
  };

  /// Empty while the program runs. Doesn't reap it, since that would kill its process group.
  std::optional<siginfo_t> ending() const {
    siginfo_t info{};
    const int result =
        ::waitid(P_PID, static_cast<id_t>(process_.pid()), &info, WEXITED | WNOWAIT | WNOHANG);
    return result < 0 || info.si_pid != 0 ? std::optional(info) : std::nullopt;
  }

  /// A wrapper script dies of SIGTERM at once, so this waits for the real program to finish saving.
  bool is_over() {
    const std::optional<siginfo_t> end = ending();
    if (!end) {
      return false;
    }
    const Time now = Clock::now();
    ended_at_ = std::min(ended_at_, now);
    // Slurm may have signalled the program before we did.
    if (!at_signal_) {
      at_signal_ = watcher_.look(::getpid());
    }
    if (termination_) {
      return (streams_[0].is_closed && streams_[1].is_closed) || now >= kill_at_;
    }
    return end->si_code == CLD_EXITED || end->si_status != SIGTERM ||
           now >= ended_at_ + time_to_drain;
  }

  os::Command command(const Program& program, const KeptPython& python,
                      const List& arguments) const {
    const std::optional<std::uint32_t> trial = task_.trial();
    const std::string arguments_file = directory_.scratch() / "arguments.json";
    return {.arguments = program.command(arguments, directory_.path(), arguments_file),
            .descriptors = {-1, streams_[0].pipe.writer.get(), streams_[1].pipe.writer.get()},
            .directory = program.directory(),
            .environment =
                python.environment(directory_.scratch()) +
                Words{"CALLSIGN_CHECKPOINT_DIR=" + directory_.path().string(),
                      "CALLSIGN_PARAMETERS=" + arguments_file,
                      "CALLSIGN_WANDB_PIPE=" + os::path_for_children(streams_[2].pipe.writer.get()),
                      "CALLSIGN_TRIAL=" + (trial ? std::to_string(*trial) : ""),
                      fmt::format("CALLSIGN_SEED={}", task_.seed()),
                      fmt::format("CALLSIGN_ATTEMPT={}", task_.attempt()), "PYTHONUNBUFFERED=1"},
            .group = os::Command::Group::own};
  }

  void read_output() {
    std::array<pollfd, 4> watched{{{}, {}, {}, {watcher_.descriptor(), POLLIN, 0}}};
    for (std::size_t at = 0; at < streams_.size(); ++at) {
      watched[at] = {streams_[at].is_closed ? -1 : streams_[at].pipe.reader.get(), POLLIN, 0};
    }
    ::poll(watched.data(), watched.size(), streams_[0].is_closed && streams_[1].is_closed ? 2 : 20);
    watcher_.read_events();
    for (std::size_t at = 0; at < streams_.size(); ++at) {
      streams_[at].is_closed =
          streams_[at].is_closed || (watched[at].revents != 0 && !read(streams_[at]));
    }
  }

  bool read(Stream& stream) {
    std::string text;
    if (!os::read_some(stream.pipe.reader.get(), text)) {
      return false;
    }
    if (stream.is_output()) {
      os::write_all(stream.passed_to, text);
      tail_ += text;
      tail_.erase(0, tail_.size() - std::min(tail_.size(), bounds::stderr_tail_bytes));
    }
    for (const char letter : text) {
      if (letter == '\n' || letter == '\r' || letter == '\b') {
        take_line(stream);
      } else if (stream.line.size() < bounds::max_metric_line_bytes) {
        stream.line += letter;
      }
    }
    return true;
  }

  void take_line(Stream& stream) {
    const std::string line = std::exchange(stream.line, {});
    if (!stream.is_output()) {
      return take_from_wandb(MetricLines::read_json(line));
    }
    has_raised_ =
        has_raised_ || (termination_ && line.ends_with("Traceback (most recent call last):"));
    Dict entries = stream.passed_to == STDOUT_FILENO ? MetricLines::read_json(line) : Dict();
    for (const auto& [name, value] : lines_.match(line)) {
      entries.set(name, value);
    }
    take(entries, Readings::Source::output);
  }

  /// python/callsign/_site/wandb_bridge.py writes these lines.
  void take_from_wandb(const Dict& line) {
    for (const auto& [kind, value] : line) {
      if (const auto* entries = value.get_if<Dict>()) {
        take(*entries, std::get<std::string>(kind) == "log" ? Readings::Source::wandb_log
                                                            : Readings::Source::wandb_summary);
      }
    }
  }

  void take(const Dict& entries, Readings::Source source) {
    if (readings_.take(entries, source, task_)) {
      sender_.note_report();
    }
  }

  void supervise() {
    // Call `draining` first, or `cancelled` would treat a suspension as a cancellation.
    const bool is_draining = task_.draining();
    if (termination_) {
      termination_->signal_helpers();
    } else if (is_draining || task_.cancelled()) {
      terminate_between_saves();
    }
    if (!task_.cancelled()) {
      return save_while_running();
    }
    kill_at_ = std::min(kill_at_, Clock::now() + task_.grace() - time_to_clear_up);
    if (Clock::now() >= kill_at_) {
      process_.kill();
    }
  }

  /// Sends SIGTERM between saves if it can, since a handler that exits at once leaves half a save.
  void terminate_between_saves() {
    const Time now = Clock::now();
    terminate_by_ =
        std::min(terminate_by_, now + std::min<Duration>(time_to_finish_save, task_.grace() / 4));
    const Pause pause(process_.pid());
    watcher_.read_events();
    SaveWatcher::FolderState look = watcher_.look(process_.pid());
    was_between_saves_at_signal_ = look.is_closed() && !watcher_.is_partial();
    if (was_between_saves_at_signal_ || task_.cancelled() || now >= terminate_by_ || ending()) {
      at_signal_ = at_signal_ ? at_signal_ : std::move(look);
      termination_.emplace(process_.pid(), now + task_.grace() / 2);
    }
  }

  /// Drops a read if the program has ended: a file that it was killed while writing looks closed.
  void save_while_running() {
    const std::optional<SaveWatcher::Saved> saved =
        watcher_.take(process_.pid(), [this](const files::Listing& listing) {
          return sender_.read(directory_.path(), listing) && !ending();
        });
    if (saved) {
      sender_.send(readings_.to_notes(), {.is_only_logs = *saved != SaveWatcher::Saved::state});
    }
  }

  /// Whether the folder that the program left holds a complete save.
  bool has_ended_cleanly(const os::ExitStatus& status, const SaveWatcher::FolderState& now) const {
    if (status.succeeded()) {
      return !termination_ || was_between_saves_at_signal_ || !watcher_.is_partial();
    }
    if (has_raised_ || watcher_.is_partial()) {
      return false;
    }
    // A shell reports its child's death by a signal as 128 plus the signal's number.
    if (status.signal == SIGTERM || status.code == 128 + SIGTERM) {
      // A change to the folder shows that some process handled the signal.
      return at_signal_ && at_signal_->is_closed() && now.state_differs_from(at_signal_->listing);
    }
    // After SIGTERM, programs choose all sorts of statuses.
    return termination_ && status.signal == 0 && status.code < 128;
  }

  void save_after_exit(const os::ExitStatus& status) {
    watcher_.read_events();
    const SaveWatcher::FolderState now = watcher_.look(0);
    if (has_ended_cleanly(status, now) &&
        (now.listing != watcher_.taken() || sender_.is_holding_back()) &&
        sender_.read(directory_.path(), now.listing)) {
      sender_.send(readings_.to_notes(),
                   {.is_only_logs = !now.state_differs_from(watcher_.taken()), .is_at_exit = true});
    }
  }

  const MetricLines& lines_;
  TaskContext& task_;
  FolderSender& sender_;
  Readings readings_;
  /// The last has what the program gives to W&B. The program opens that pipe by its path.
  std::array<Stream, 3> streams_{{{STDOUT_FILENO}, {STDERR_FILENO}, {-1}}};
  CheckpointDirectory directory_;
  SaveWatcher watcher_;
  os::Process process_;
  std::string tail_;
  Time terminate_by_ = Time::max();
  std::optional<Termination> termination_;
  /// Python has printed an exception since SIGTERM.
  bool has_raised_ = false;
  Time ended_at_ = Time::max();
  Time kill_at_ = Time::max();
  /// The folder as it was when the program got SIGTERM.
  std::optional<SaveWatcher::FolderState> at_signal_;
  bool was_between_saves_at_signal_ = false;
};

}  // namespace

Value run_program(const Program& program, const MetricLines& lines, const KeptPython& python,
                  const List& arguments, TaskContext& task) {
  FolderSender sender(task);
  while (true) {
    Run run(program, lines, python, arguments, task, sender);
    const os::ExitStatus status = run.wait();
    if (status.succeeded() || !sender.prepare_rerun(status)) {
      return run.result(status);
    }
    os::write_all(STDERR_FILENO,
                  fmt::format("callsign: the program {} just after it resumed, so it runs again, "
                              "from {}\n",
                              status.describe(), sender.describe_start()));
  }
}

}  // namespace callsign::worker
