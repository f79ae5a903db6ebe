#include "commands/commands.hpp"
#include "commands/target.hpp"
#include "directory/pool_files.hpp"
#include "launch/slurm_queue.hpp"
#include "launch/stop_cluster.hpp"
#include "terminal/table.hpp"
#include "text/json.hpp"

#include <fmt/core.h>

namespace callsign::cli {
namespace {

Value as_json(const WorkerInfo& worker) {
  if (!worker.problem.empty()) {
    return Dict{{"address", worker.address},
                {"state", "unreachable"},
                {"id", worker.id},
                {"pid", worker.pid},
                {"problem", worker.problem}};
  }
  return Dict{{"address", worker.address},
              {"state", "serving"},
              {"id", worker.id},
              {"host", worker.host},
              {"pid", worker.pid},
              {"cpus", worker.cpus},
              {"busy_cpus", worker.busy_cpus},
              {"queued", worker.queued},
              {"drivers", worker.drivers - 1},
              {"finished", worker.finished},
              {"resources", to_value(worker.resources)},
              {"objects", worker.objects},
              {"stored_bytes", worker.stored_bytes},
              {"spilled_bytes", worker.spilled_bytes}};
}

Row as_row(const WorkerInfo& worker) {
  if (!worker.problem.empty()) {
    return {worker.id.empty() ? "-" : worker.id,
            "-",
            worker.pid > 0 ? std::to_string(worker.pid) : "-",
            worker.address,
            "-",
            "-",
            "-",
            "-",
            "unreachable: " + worker.problem};
  }
  // This command is a driver too, but not one that the reader wants counted.
  return {worker.id,
          worker.host,
          std::to_string(worker.pid),
          worker.address,
          fmt::format("{}/{}", worker.busy_cpus, worker.cpus),
          std::to_string(worker.queued),
          std::to_string(worker.finished),
          std::to_string(worker.drivers - 1),
          "serving"};
}

class StatusCommand final : public Command {
 public:
  void declare(Flags& flags) override {
    flags.describe("Show a cluster's workers.", "callsign status --cluster lab");
    target_.declare_running(flags);
    flags.flag("--json", json_, "Print JSON");
  }

  int run() override {
    List entries;
    std::vector<Row> rows{
        {"worker", "host", "pid", "address", "busy", "queued", "finished", "drivers", "state"}};
    std::vector<WorkerInfo> workers;
    try {
      workers = target_.open().workers();
    } catch (const Unreachable&) {
      tell_of_launchers(nullptr);
      throw;
    }
    tell_of_launchers(&workers);
    for (const WorkerInfo& worker : workers) {
      entries.push_back(as_json(worker));
      rows.push_back(as_row(worker));
    }
    json_ ? print_line(to_json(entries)) : print_table(rows);
    return exit_success;
  }

 private:
  /// What only SSH and Slurm know. With no `workers`, none has answered.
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
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> status_command() { return std::make_unique<StatusCommand>(); }

}  // namespace callsign::cli
