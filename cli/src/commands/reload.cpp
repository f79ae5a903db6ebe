#include "commands/commands.hpp"
#include "commands/target.hpp"
#include "launch/ssh.hpp"
#include "terminal/table.hpp"
#include "text/wording.hpp"

namespace callsign::cli {
namespace {

class ReloadCommand final : public Command {
 public:
  void declare(Flags& flags) override {
    flags.describe("Move workers to the code now on their disks. Running drivers keep their build.",
                   "callsign reload --cluster lab");
    target_.declare_running(flags);
    flags.text("--sync", "DIR", sync_, "First copy this folder again, as `up --ssh` did");
  }

  int run() override {
    const Cluster cluster = target_.open();
    if (!sync_.empty()) {
      const std::optional<ClusterDirectory> directory = target_.directory();
      if (!directory) {
        throw BadOption(
            "--sync finds the hosts by the cluster's records, so it can't go with --address");
      }
      driver::sync_again(*directory, sync_);
    }
    cluster.reload();
    std::uint64_t reloaded = 0;
    int status = exit_success;
    for (const WorkerInfo& worker : cluster.workers()) {
      if (worker.problem.empty()) {
        ++reloaded;
      } else {
        say("the worker at " + worker.address + " was not reloaded: " + worker.problem);
        status = exit_failed;
      }
    }
    print_line("reloaded " + counted(reloaded, "worker"));
    return status;
  }

 private:
  Target target_;
  std::string sync_;
};

}  // namespace

std::unique_ptr<Command> reload_command() { return std::make_unique<ReloadCommand>(); }

}  // namespace callsign::cli
