#include "commands/commands.hpp"
#include "commands/target.hpp"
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
    for (const WorkerInfo& worker : target_.open().workers()) {
      entries.push_back(as_json(worker));
      rows.push_back(as_row(worker));
    }
    json_ ? print_line(to_json(entries)) : print_table(rows);
    return exit_success;
  }

 private:
  Target target_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> status_command() { return std::make_unique<StatusCommand>(); }

}  // namespace callsign::cli
