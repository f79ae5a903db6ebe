#include "commands/commands.hpp"
#include "commands/target.hpp"
#include "launch/local_workers.hpp"
#include "terminal/table.hpp"
#include "text/wording.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>

namespace callsign::cli {
namespace {

std::string shell_quoted(const std::string& word) {
  const auto plain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 ||
           std::string_view("-_./=:,+@").find(static_cast<char>(letter)) != std::string_view::npos;
  };
  if (std::all_of(word.begin(), word.end(), plain)) {
    return word;
  }
  std::string quoted = "'";
  for (const char letter : word) {
    quoted += letter == '\'' ? "'\\''" : std::string(1, letter);
  }
  return quoted + "'";
}

class UpCommand final : public Command {
 public:
  void declare(Flags& flags) override {
    flags.describe("Start workers in the background, or add more to a cluster.",
                   "callsign up --module stats.cpp --local 2");
    worker_flags_.declare(flags, false);
    flags.number("--local", count_, 1, "Start this many workers on this host");
    declare_cluster_name(flags, name_);
    flags.text("--build-id", "ID", build_id_, "Stands for every module's build fingerprint");
    flags.flag("--dry-run", dry_run_, "Print what would run");
  }

  int run() override {
    LocalOptions options = worker_flags_.options();
    if (count_ == 0 || options.modules.empty()) {
      throw BadOption("say what to serve and where: --module FILE --local N");
    }
    options.workers = count_;
    const ClusterDirectory directory(name_);
    std::vector<driver::Command> commands =
        driver::detached_worker_commands(options, directory, build_id_);
    if (dry_run_) {
      for (driver::Command& command : commands) {
        std::transform(command.begin(), command.end(), command.begin(), shell_quoted);
        print_line(join(command, " "));
      }
      return exit_success;
    }
    for (const WorkerRecord& record : driver::start_detached_workers(commands)) {
      say(fmt::format("worker {} (pid {}) listens at {}", record.id, record.pid, record.address));
    }
    print_line(fmt::format("started {} in {}",
                           counted(static_cast<std::uint64_t>(count_), "worker"),
                           directory.path().string()));
    return exit_success;
  }

 private:
  WorkerFlags worker_flags_;
  int count_ = 0;
  std::string name_ = "default";
  std::string build_id_;
  bool dry_run_ = false;
};

}  // namespace

std::unique_ptr<Command> up_command() { return std::make_unique<UpCommand>(); }

}  // namespace callsign::cli
