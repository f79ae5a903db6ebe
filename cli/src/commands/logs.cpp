#include "commands/commands.hpp"
#include "os/file.hpp"
#include "terminal/table.hpp"
#include "text/utf8.hpp"
#include "text/wording.hpp"
#include "watch/survey.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <thread>

namespace callsign::cli {
namespace {

namespace fs = std::filesystem;

std::string_view last_lines(std::string_view text, int count) {
  std::size_t start = text.size();
  for (; count > 0 && start > 0; --count) {
    start = start > 1 ? text.rfind('\n', start - 2) + 1 : 0;
  }
  return text.substr(start);
}

void print_lines(const std::string& worker, std::string_view lines) {
  const bool is_unfinished = !lines.empty() && !lines.ends_with('\n');
  os::write_all(STDOUT_FILENO,
                printable(mark_lines(worker + " | ", lines)) + (is_unfinished ? "\n" : ""));
}

class LogsCommand final : public Command {
 public:
  void declare(Flags& flags) override {
    flags.describe("Show the end of each worker's log: its notes, failures and tasks' output.",
                   "callsign logs --cluster lab --follow");
    target_.declare_running(flags);
    flags.flag("--follow", follows_, "Go on with new lines and new workers, until Ctrl-C");
    flags.number("--lines", lines_, 0, "How many earlier lines of each worker (default: 100)");
    flags.text("--worker", "ID|HOST", chosen_, "Only this worker, or those of this host");
  }

  int run() override {
    const std::unique_ptr<driver::Observer> observer = observe(target_);
    bool found = print_news(*observer, lines_);
    for (const WorkerInfo& worker : observer->workers()) {
      if (is_chosen(worker) && !positions_.contains(worker.id)) {
        say(fmt::format("worker {} at {} gives no log: {}", worker.id, worker.address,
                        worker.problem.empty() ? "it is silent" : worker.problem));
        found = print_file(worker.id) || found;
      }
    }
    if (!found && !follows_ && !print_file(chosen_.empty() ? newest_file() : chosen_)) {
      observer->require_worker_or_pool();
      if (chosen_.empty()) {
        throw Unreachable("no worker gives a log, and none has left one here");
      }
      throw BadOption(fmt::format(
          "no worker that answers has the id or host '{}'; callsign status lists them", chosen_));
    }
    while (follows_) {
      std::this_thread::sleep_for(std::chrono::milliseconds(250));
      print_news(*observer, INT_MAX);
    }
    return exit_success;
  }

 private:
  bool is_chosen(const WorkerInfo& worker) const {
    return chosen_.empty() || chosen_ == worker.id || chosen_ == worker.host;
  }

  /// Returns whether any worker answered.
  bool print_news(driver::Observer& observer, int most_lines) {
    std::map<std::string, std::string> hosts;
    for (const WorkerInfo& worker : observer.workers()) {
      if (is_chosen(worker) && worker.problem.empty()) {
        hosts[worker.id] = worker.host;
      }
    }
    const auto question_for = [&](const std::string& id) {
      const wire::Question question{0, positions_.contains(id) ? positions_.at(id) : 0};
      return hosts.contains(id) ? std::optional(question) : std::nullopt;
    };
    const auto answers = observer.ask(question_for, std::chrono::seconds(10));
    for (const auto& [id, part] : answers) {
      const auto start = part.at("start").as<std::uint64_t>();
      if (const auto known = positions_.find(id);
          known != positions_.end() && start > known->second) {
        say(fmt::format("{} of worker {}'s log went by unread",
                        describe_bytes(start - known->second), id));
      }
      const auto text = part.at("text").as<std::string>();
      print_lines(fmt::format("{} {}", id, hosts.at(id)), last_lines(text, most_lines));
      positions_[id] = part.at("end").as<std::uint64_t>();
    }
    return !answers.empty();
  }

  /// A worker that has stopped can't be asked, but it may have left its log on this file system.
  bool print_file(const std::string& id) const {
    const std::optional<ClusterDirectory> directory = target_.directory();
    std::error_code missing;
    if (!directory || id.empty() || !fs::is_regular_file(directory->log_path(id), missing)) {
      return false;
    }
    say("from " + directory->log_path(id).string() + ":");
    const std::string text = os::read_file(directory->log_path(id), 2 * bounds::max_log_bytes);
    print_lines(id, mend_utf8(last_lines(text, lines_)));
    return true;
  }

  /// The id of the worker whose log file was written last, or empty if there is none.
  std::string newest_file() const {
    const std::optional<ClusterDirectory> directory = target_.directory();
    std::pair<fs::file_time_type, std::string> newest{fs::file_time_type::min(), ""};
    if (directory) {
      for (const fs::path& file : os::entries_of(directory->log_path("any").parent_path())) {
        if (std::error_code gone; file.extension() == ".log") {
          newest = std::max(newest, {fs::last_write_time(file, gone), file.stem()});
        }
      }
    }
    return newest.second;
  }

  Target target_;
  bool follows_ = false;
  int lines_ = 100;
  std::string chosen_;
  std::map<std::string, std::uint64_t> positions_;
};

}  // namespace

std::unique_ptr<Command> logs_command() { return std::make_unique<LogsCommand>(); }

}  // namespace callsign::cli
