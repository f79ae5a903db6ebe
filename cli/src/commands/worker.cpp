#include "worker.hpp"
#include "commands/commands.hpp"
#include "commands/target.hpp"
#include "scheduler/scheduler.hpp"

#include <fmt/core.h>

namespace callsign::cli {
namespace {

class WorkerCommand final : public Command {
 public:
  void declare(Flags& flags) override {
    flags.describe("Serve modules in the foreground. SIGTERM or Ctrl-C drains the worker.",
                   "callsign worker --module stats.cpp --cpus 8 --cluster lab");
    declare_worker_flags(flags, shared_, true);
    declare_cluster_name(flags, options_.cluster);
    flags.text("--listen", "HOST[:PORT]", options_.listen,
               "Where to listen (default: every IPv4 address, a free port)");
    flags.text("--advertise", "HOST[:PORT]", options_.advertise,
               "The address for drivers (default: the one listened on, or the host's name)");
    flags.text("--build-id", "ID", options_.sources.build_id,
               "Stands for every module's build fingerprint");
    flags.seconds("--drain-time", drain_time_,
                  "How long running tasks get after SIGTERM (default: 25)");
    flags.text("--launch", "", launch_, "");
  }

  int run() override {
    if (shared_.modules.empty()) {
      throw BadOption("a worker needs at least one --module");
    }
    if (shared_.cpus > static_cast<int>(bounds::max_cpus)) {
      throw BadOption(fmt::format("--cpus can be at most {}", bounds::max_cpus));
    }
    options_.sources.modules = shared_.modules;
    options_.sources.compiler = shared_.compiler;
    options_.sources.python = shared_.python;
    options_.sources.import_path = shared_.import_path;
    options_.cpus = static_cast<std::uint32_t>(shared_.cpus);
    options_.max_calls = static_cast<std::uint64_t>(shared_.max_calls);
    options_.drain_time =
        drain_time_ ? driver::to_duration(Seconds(*drain_time_)) : options_.drain_time;
    if (!launch_.empty()) {
      options_.launch = launch_ == "owned" ? worker::Launch::owned : worker::Launch::detached;
    }
    return worker::run_worker(options_) ? exit_success : exit_failed;
  }

 private:
  LocalOptions shared_;
  worker::WorkerOptions options_;
  std::optional<double> drain_time_;
  std::string launch_;
};

}  // namespace

std::unique_ptr<Command> worker_command() { return std::make_unique<WorkerCommand>(); }

}  // namespace callsign::cli
