#include "programs/program_functions.hpp"

#include "executor/executor.hpp"
#include "os/process.hpp"
#include "programs/checkpoint_directory.hpp"
#include "programs/metric_lines.hpp"
#include "programs/program.hpp"
#include "text/wording.hpp"

#include <fmt/core.h>
#include <poll.h>
#include <unistd.h>

#include <array>
#include <cmath>
#include <csignal>
#include <thread>

namespace callsign::worker {
namespace {

using std::chrono::milliseconds;

constexpr milliseconds look_interval{250};
/// Less than the node gives this executor, which must still clear up.
constexpr Duration time_to_obey = milliseconds(bounds::cancel_grace) * 8 / 10;
/// Slurm signals the program and the node at once, and the node may take this long to drain.
constexpr milliseconds time_to_drain{500};

/// One attempt of a program.
class Run {
 public:
  Run(const Program& program, const MetricLines& lines, const List& arguments, TaskContext& task)
      : lines_(lines), task_(task), directory_(resume()), process_(command(program, arguments)) {
    for (Stream& stream : streams_) {
      stream.pipe.writer = {};
      os::set_nonblocking(stream.pipe.reader.get());
    }
  }

  Value finish() {
    std::optional<os::ExitStatus> status;
    while (!(status = process_.poll())) {
      read_output();
      supervise();
    }
    has_ended_ = true;
    // A pipe holds little, but an escaped child could keep filling it.
    for (int reads = 0; reads < 64 && (read(streams_[0]) || read(streams_[1])); ++reads) {
    }
    for (Stream& stream : streams_) {
      take_line(stream);
    }
    if (task_.cancelled()) {
      throw Cancelled("the program was stopped");
    }
    if (!status->succeeded() || task_.trial() || terminated_at_) {
      save();
    }
    for (const Time limit = Clock::now() + time_to_drain;
         status->signal == SIGTERM && !task_.draining() && Clock::now() < limit;) {
      std::this_thread::sleep_for(milliseconds(10));
    }
    // Even a status of 0 may only mean that it obeyed the signal.
    if (task_.draining()) {
      save();
      throw TaskHandedBack();
    }
    if (!status->succeeded()) {
      const std::string_view tail = trim(tail_);
      const std::string message = fmt::format("the program {}{}{}", status->describe(),
                                              tail.empty() ? "" : wire::output_heading, tail);
      status->signal != 0 ? throw TaskCrashed(message) : throw std::runtime_error(message);
    }
    return std::move(summary_);
  }

 private:
  struct Stream {
    int passed_to;
    os::Pipe pipe = os::make_pipe();
    std::string line{};
    bool is_closed = false;
  };

  /// A checkpoint also holds what was read from the output before it.
  std::optional<Value> resume() {
    std::optional<Value> saved = task_.restore();
    if (saved) {
      summary_ = saved->at("printed").as<Dict>();
      lines_counted_ = saved->at("lines").as<Index>();
    }
    return saved;
  }

  os::Command command(const Program& program, const List& arguments) const {
    const std::optional<std::uint32_t> trial = task_.trial();
    return {
        .arguments = program.command(arguments, directory_.path(), directory_.scratch()),
        .descriptors = {-1, streams_[0].pipe.writer.get(), streams_[1].pipe.writer.get()},
        .directory = program.directory(),
        .environment = {"CALLSIGN_CHECKPOINT_DIR=" + directory_.path().string(),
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
    const Index counted_before = lines_counted_;
    for (const char letter : text) {
      if (letter == '\n' || letter == '\r') {
        take_line(stream);
      } else if (stream.line.size() < bounds::max_metric_line_bytes) {
        stream.line += letter;
      }
    }
    // A program tends to save just before or after it prints its metrics.
    if (lines_counted_ != counted_before && !has_ended_ && Clock::now() >= next_save_) {
      save();
    }
    return true;
  }

  void take_line(Stream& stream) {
    const std::string line = std::exchange(stream.line, {});
    Dict entries = stream.passed_to == STDOUT_FILENO ? MetricLines::read_json(line) : Dict();
    for (const auto& [name, value] : lines_.match(line)) {
      entries.set(name, value);
    }
    for (const auto& [name, value] : entries) {
      if (summary_.size() < bounds::max_result_columns || summary_.find(name) != nullptr) {
        summary_.set(name, value);
      }
    }
    Metrics metrics = numbers_in(entries);
    Index step = lines_counted_;
    for (const char* name : {"epoch", "_step", "step"}) {
      const auto named = metrics.find(name);
      if (named != metrics.end() && std::abs(named->second) < 0x1p53 &&
          std::trunc(named->second) == named->second) {
        step = static_cast<Index>(metrics.extract(named).mapped());
      }
    }
    if (!metrics.empty() && !task_.cancelled()) {
      ++lines_counted_;
      task_.report(step, metrics);
    }
  }

  void supervise() {
    const Time now = Clock::now();
    if ((task_.cancelled() || task_.draining()) && !terminated_at_) {
      terminated_at_ = now;
      // To its group, since the command may be a script around the real program.
      ::kill(-process_.pid(), SIGTERM);
    }
    if (task_.cancelled()) {
      kill_at_ = std::min(kill_at_, now + time_to_obey);
      if (now >= kill_at_) {
        process_.kill();
      }
    } else if (now >= std::max(next_look_, next_save_)) {
      next_look_ = now + look_interval;
      if (directory_.is_at_rest()) {
        save();
      }
    }
  }

  void save() {
    const Time start = Clock::now();
    if (std::optional<Value> folder = directory_.take_change(has_ended_ ? 0 : process_.pid())) {
      Dict& state = *folder->get_if<Dict>();
      state.set("printed", summary_);
      state.set("lines", lines_counted_);
      task_.checkpoint(*folder);
    }
    // No output is read meanwhile, so this takes at most a fifth of the time.
    next_save_ = Clock::now() + 4 * (Clock::now() - start);
  }

  const MetricLines& lines_;
  TaskContext& task_;
  /// The last value that was printed under each name.
  Dict summary_;
  Index lines_counted_ = 0;
  std::array<Stream, 2> streams_{{{STDOUT_FILENO}, {STDERR_FILENO}}};
  CheckpointDirectory directory_;
  os::Process process_;
  std::string tail_;
  bool has_ended_ = false;
  std::optional<Time> terminated_at_;
  Time kill_at_ = Time::max();
  Time next_look_{};
  Time next_save_{};
};

class ProgramFunctions final : public Functions {
 public:
  LoadedModules load(const ExecutorSetup& setup,
                     std::atomic<std::uint32_t>& /*loading_module*/) override {
    CheckpointDirectory::remove_abandoned();
    const ExecutorSetup::Programs settings = setup.programs.value_or(ExecutorSetup::Programs());
    lines_ = std::make_unique<MetricLines>(settings.metric_patterns);
    Catalog catalog;
    for (const ExecutorSetup::Module& module : setup.modules) {
      programs_.emplace_back(Program(module.origin.path, settings), module.content_digest);
      catalog.push_back(
          {programs_.back().first.signature(), module.origin.build, module.origin.path});
    }
    return {catalog};
  }

  Value call(std::uint32_t function, const List& arguments, TaskContext& task) override {
    const auto& [program, scripts] = programs_.at(function);
    // A script finds its neighbours by its own path, so a copy of it would not do.
    if (program.digest_scripts() != scripts) {
      throw BuildMismatch(
          "its script has changed since the worker started; undo that, or reload the workers");
    }
    return Run(program, *lines_, arguments, task).finish();
  }

  bool spent() const override { return false; }

 private:
  std::vector<std::pair<Program, std::string>> programs_;
  std::unique_ptr<MetricLines> lines_;
};

}  // namespace

void run_program_executor() {
  ProgramFunctions functions;
  run_executor(functions);
}

}  // namespace callsign::worker
