#include "commands/commands.hpp"
#include "commands/target.hpp"
#include "launch/stop_cluster.hpp"
#include "terminal/table.hpp"
#include "text/wording.hpp"

#include <fmt/core.h>

namespace callsign::cli {
namespace {

class DownCommand final : public Command {
 public:
  void declare(Flags& flags) override {
    flags.describe("Stop a cluster's workers, and cancel its jobs. Running tasks get two seconds.",
                   "callsign down --cluster lab");
    declare_cluster_name(flags, name_);
  }

  int run() override {
    const ClusterDirectory directory(name_);
    if (!std::filesystem::exists(directory.path())) {
      say(fmt::format("there is no cluster in {}; if yours has another name, give --cluster",
                      directory.path().string()));
    }
    const driver::StopOutcome outcome = driver::stop_cluster(directory);
    for (const std::string& problem : outcome.problems) {
      say(problem);
    }
    if (!outcome.detached.empty()) {
      say(fmt::format("cancelled {}: {}", counted(outcome.detached.size(), "job"),
                      join(outcome.detached)));
    }
    print_line(fmt::format(
        "stopped {} in {}{}{}", counted(outcome.stopped, "worker"), directory.path().string(),
        outcome.stale > 0 ? fmt::format("; {} had died before", outcome.stale) : "",
        outcome.cancelled > 0 ? "; cancelled " + counted(outcome.cancelled, "pending job") : ""));
    return outcome.problems.empty() ? exit_success : exit_failed;
  }

 private:
  std::string name_ = "default";
};

}  // namespace

std::unique_ptr<Command> down_command() { return std::make_unique<DownCommand>(); }

}  // namespace callsign::cli
