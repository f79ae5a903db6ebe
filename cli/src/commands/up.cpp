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
    declare_worker_flags(flags, options_, true);
    flags.number("--local", count_, 1, "Start this many workers on this host");
    declare_cluster_name(flags, name_);
    flags.text("--build-id", "ID", build_id_, "Stands for every module's build fingerprint");
    flags.flag("--dry-run", dry_run_, "Print what would run");
  }

  int run() override {
    if (count_ == 0 || options_.modules.empty()) {
      throw BadOption("say what to serve and where: --module FILE --local N");
    }
    options_.workers = count_;
    const ClusterDirectory directory(name_);
    std::vector<std::string> command =
        driver::detached_worker_command(options_, directory, build_id_);
    if (dry_run_) {
      std::transform(command.begin(), command.end(), command.begin(), shell_quoted);
      print_line(join(std::vector(static_cast<std::size_t>(count_), join(command, " ")), "\n"));
      return exit_success;
    }
    for (const WorkerRecord& record : driver::start_detached_workers(command, count_)) {
      say(fmt::format("worker {} (pid {}) listens at {}", record.id, record.pid, record.address));
    }
    print_line(fmt::format("started {} in {}",
                           counted(static_cast<std::uint64_t>(count_), "worker"),
                           directory.path().string()));
    return exit_success;
  }

 private:
  LocalOptions options_;
  int count_ = 0;
  std::string name_ = "default";
  std::string build_id_;
  bool dry_run_ = false;
};

}  // namespace

std::unique_ptr<Command> up_command() { return std::make_unique<UpCommand>(); }

}  // namespace callsign::cli
