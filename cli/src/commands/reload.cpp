#include "commands/commands.hpp"
#include "commands/target.hpp"
#include "launch/sync.hpp"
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
    flags.text("--sync", "DIR", options_.sync, "First send this folder again, as `up` did");
    flags.list("--sync-include", "PATH", options_.sync_include, false,
               "Send this too, though git ignores it; may be repeated");
  }

  int run() override {
    ReloadOptions rest = options_;
    // Sync before connecting, since the workers may have stopped because the old code was broken.
    if (const auto directory = target_.directory(); directory && !options_.sync.empty()) {
      driver::sync_again(*directory, std::exchange(rest, {}), say);
    }
    const Cluster cluster = target_.open();
    cluster.reload(rest);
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
  ReloadOptions options_;
};

}  // namespace

std::unique_ptr<Command> reload_command() { return std::make_unique<ReloadCommand>(); }

}  // namespace callsign::cli
