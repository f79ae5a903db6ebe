#include "commands/commands.hpp"
#include "commands/target.hpp"
#include "launch/launch.hpp"
#include "terminal/table.hpp"
#include "text/wording.hpp"

#include <fmt/core.h>

namespace callsign::cli {
namespace {

class UpCommand final : public Command {
 public:
  void declare(Flags& flags) override {
    flags.describe("Start workers in the background, or add more to a cluster.",
                   "callsign up --module stats.cpp --ssh 'node[01-04]' --sync .");
    worker_flags_.declare(flags, false);
    launch_flags_.declare(flags, false);
    declare_cluster_name(flags, name_);
    flags.flag("--dry-run", dry_run_, "Print what would run");
  }

  int run() override {
    driver::Plan plan{worker_flags_.options(), launch_flags_.options(), ClusterDirectory(name_)};
    if (!launch_flags_.is_given() || !worker_flags_.serves_any()) {
      throw BadOption(
          "say what to serve and where: --module FILE, and --local N, --ssh HOSTS, --slurm N or "
          "--kubernetes N");
    }
    plan.workers.workers = launch_flags_.count();
    if (dry_run_) {
      // Not by print_line, which would change a control character in a path.
      fmt::print("{}\n", join(driver::describe_launch(plan), "\n"));
      return exit_success;
    }
    const GracefulInterrupt interrupt;
    const std::vector<WorkerRecord> records = driver::launch(plan, say);
    for (const WorkerRecord& record : records) {
      const std::string job = record.job.empty() ? "" : ", job " + record.job;
      say(fmt::format("worker {}{} listens at {}", record.id,
                      record.pid > 0 ? fmt::format(" (pid {}{})", record.pid, job) : "",
                      record.address));
    }
    print_line(fmt::format("started {} in {}", counted(records.size(), "worker"),
                           plan.directory.path().string()));
    return exit_success;
  }

 private:
  WorkerFlags worker_flags_;
  LaunchFlags launch_flags_;
  std::string name_ = "default";
  bool dry_run_ = false;
};

}  // namespace

std::unique_ptr<Command> up_command() { return std::make_unique<UpCommand>(); }

}  // namespace callsign::cli
