#include "commands/commands.hpp"
#include "directory/pool_files.hpp"
#include "launch/slurm_queue.hpp"
#include "launch/stop_cluster.hpp"
#include "text/json.hpp"
#include "text/wording.hpp"
#include "watch/tables.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <thread>

namespace callsign::cli {
namespace {

void print_section(const char* title, std::vector<Row> rows, std::size_t most) {
  if (rows.size() > 1) {
    const std::size_t hidden = rows.size() - std::min(rows.size(), 1 + most);
    rows.resize(rows.size() - hidden);
    print_line(fmt::format("\n{}", title));
    print_table(rows);
    if (hidden > 0) {
      print_line(fmt::format("and {} more, which --json lists", hidden));
    }
  }
}

void print_survey(const Survey& survey) {
  constexpr std::size_t most_tasks = 20;
  print_line(headline(survey));
  print_section("Workers", worker_rows(survey), survey.workers.size());
  print_section("Running", running_rows(survey), most_tasks);
  print_section("Waiting", waiting_rows(survey), most_tasks);
  std::vector<Row> failures{{"function", "task", "ago", "worker", "error"}};
  for (const Value& failure : survey.failures) {
    const auto message = failure.at("message").as<std::string>();
    failures.push_back({failure.at("function").as<std::string>(), name_task(failure),
                        describe_seconds(failure.at("seconds").as<double>()),
                        failure.at("worker").as<std::string>(),
                        abridge(message.substr(0, message.find('\n')), 160)});
  }
  print_section("Recent failures", failures, 5);
}

class StatusCommand final : public Command {
 public:
  void declare(Flags& flags) override {
    flags.describe("Show a cluster's workers, what runs on them, and why any task is waiting.",
                   "callsign status --cluster lab --watch");
    target_.declare_running(flags);
    flags.flag("--watch", watches_, "Show it anew every second, until Ctrl-C");
    flags.flag("--json", json_, "Print JSON; with --watch, a line each time");
  }

  int run() override {
    std::unique_ptr<driver::Observer> observer;
    try {
      observer = observe(target_);
      if (!watches_) {
        observer->require_worker_or_pool();
      }
    } catch (const Unreachable&) {
      tell_of_launchers(nullptr);
      throw;
    }
    const std::vector<WorkerInfo> workers = observer->workers();
    tell_of_launchers(&workers);
    while (true) {
      const Survey survey = Survey::take(*observer);
      if (watches_ && !json_) {
        os::write_all(STDOUT_FILENO, ::isatty(STDOUT_FILENO) != 0 ? "\x1b[H\x1b[2J" : "\n");
      }
      json_ ? print_line(to_json(survey.as_dict())) : print_survey(survey);
      if (!watches_) {
        return exit_success;
      }
      std::this_thread::sleep_for(std::chrono::seconds(1));
    }
  }

 private:
  /// Prints what only SSH and Slurm know. `workers` is null if no worker has answered.
  void tell_of_launchers(const std::vector<WorkerInfo>* workers) const {
    const std::optional<ClusterDirectory> directory = target_.directory();
    if (!directory) {
      return;
    }
    std::set<std::string> answering;
    for (const WorkerInfo& worker : workers != nullptr ? *workers : std::vector<WorkerInfo>()) {
      answering.insert(worker.problem.empty() ? worker.id : "");
    }
    for (const std::string& id : driver::forget_dead(*directory, answering)) {
      say(fmt::format("worker {} has stopped, so its record is removed", id));
    }
    const driver::SlurmQueue queue(*directory);
    const std::string problem = workers != nullptr ? PoolFiles(*directory).problem() : "";
    std::string pending;
    try {
      pending = std::filesystem::exists(queue.folder()) ? describe_pending(queue.jobs()) : "";
    } catch (const Unreachable& error) {
      pending = error.what();
    }
    for (const std::string& line : {pending, problem}) {
      if (!line.empty()) {
        say(line);
      }
    }
  }

  Target target_;
  bool watches_ = false;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> status_command() { return std::make_unique<StatusCommand>(); }

}  // namespace callsign::cli
