#include "commands/launch_flags.hpp"

#include "text/words.hpp"

#include <fmt/core.h>

#include <array>
#include <atomic>
#include <csignal>

namespace callsign::cli {
namespace {

constexpr std::array stop_signals{SIGINT, SIGTERM, SIGHUP};
std::atomic<bool> interrupted = false;

void handle_stop_signals(void (*handler)(int)) {
  for (const int number : stop_signals) {
    // A signal that was ignored, as under nohup, stays ignored.
    if (std::signal(number, handler) == SIG_IGN) {
      std::signal(number, SIG_IGN);
    }
  }
}

}  // namespace

void ServingFlags::declare(Flags& flags) {
  flags.text("--listen", "[HOST][:PORTS]", options_.listen,
             "A host or an interface, and a port or a range such as :7000-7010 (default: every "
             "address, a free port)");
  flags.text(
      "--advertise", "HOST[:PORT]", options_.advertise,
      "The host or interface for drivers to dial (default: they try each that it listens on)");
  flags.text("--build-id", "ID", options_.build_id, "Stands for every module's build fingerprint");
  flags.seconds("--drain-time", drain_time_,
                "How long running tasks get when a worker stops (default: 25)");
  flags.seconds("--idle-timeout", idle_timeout_, "A worker stops after this long with no task");
}

UpOptions ServingFlags::options() const {
  if (idle_timeout_ && *idle_timeout_ < 1) {
    throw BadOption("--idle-timeout must be at least 1");
  }
  UpOptions options = options_;
  options.drain_time = std::optional<Seconds>(drain_time_);
  options.idle_timeout = std::optional<Seconds>(idle_timeout_);
  return options;
}

void LaunchFlags::declare(Flags& flags, bool makes_calls) {
  if (!makes_calls) {
    flags.number("--local", local_, 1, "Start this many workers on this host");
    flags.seconds("--timeout", timeout_,
                  "For the workers to answer (default: 600, but no limit in Slurm's queue)");
  }
  flags.text("--ssh", "HOSTS", ssh_.hosts, "Start a worker on each: a,b or node[01-16] or a file");
  flags.flag("--tunnel", ssh_.tunnel, "Reach the workers through SSH too");
  flags.flag("--keep-partial", ssh_.keep_partial, "Keep the hosts that start, though others fail");
  flags.text("--ssh-command", "COMMAND", ssh_.command, "The client, with options (default: ssh)");
  flags.number("--slurm", slurm_count_, 1, "Start this many workers on Slurm");
  flags.text("--partition", "NAME", slurm_.partition, "For each job");
  flags.text("--time", "TIME", slurm_.time, "For each job, as Slurm writes it");
  flags.text("--account", "NAME", slurm_.account, "For each job");
  flags.list("--slurm-flags", "FLAGS", slurm_.flags, false,
             "More for sbatch or srun: --slurm-flags='--qos=low -C a100'");
  flags.number("--min", min_, 0, "Shrink the pool to this when idle, and replace expired jobs");
  flags.number("--max", max_, 1, "Grow the pool to this with the backlog");
  flags.number("--kubernetes", pod_count_, 1, "Start this many workers as pods");
  flags.text("--image", "IMAGE", kubernetes_.image, "The pods' image, with callsign");
  flags.text("--namespace", "NAME", kubernetes_.name_space, "Theirs (default: kubectl's)");
  flags.text("--sync", "DIR", sync_.sync,
             "Send this folder, less what git ignores, and load modules from the copy");
  flags.list("--sync-include", "PATH", sync_.sync_include, false,
             "Send this too, though git ignores it; may be repeated");
  flags.list("--setup", "COMMAND", setup_, false,
             "A bash command to run before each worker; may be repeated");
  flags.list("--env", "NAME[=VALUE]", environment_, false,
             "A variable for each worker, by default with its value here; may be repeated");
  serving_.declare(flags);
}

bool LaunchFlags::any_setting() const {
  const UpOptions given = options();
  return !given.setup.empty() || !given.environment.empty() || given.drain_time ||
         given.idle_timeout || !(given.listen + given.advertise + given.build_id).empty();
}

UpOptions LaunchFlags::options() const {
  const bool has_ssh = !ssh_.hosts.empty();
  if (launchers_given() > 1) {
    throw BadOption(
        "give one of --local, --ssh, --slurm and --kubernetes; a second `up` adds workers");
  }
  if (pod_count_ == 0 && !(kubernetes_.image + kubernetes_.name_space).empty()) {
    throw BadOption("--image and --namespace go with --kubernetes");
  }
  if (!has_ssh && (ssh_.tunnel || ssh_.keep_partial || ssh_.command != Ssh().command)) {
    throw BadOption("--tunnel, --keep-partial and --ssh-command go with --ssh");
  }
  if (!has_ssh && slurm_count_ + pod_count_ == 0 &&
      !(sync_.sync.empty() && sync_.sync_include.empty())) {
    throw BadOption("--sync and --sync-include go with --ssh, --slurm or --kubernetes");
  }
  const auto with_sync = [this](auto on) {
    on.sync = sync_.sync;
    on.sync_include = sync_.sync_include;
    return on;
  };
  if (slurm_count_ == 0 && (!(slurm_.partition + slurm_.time + slurm_.account).empty() ||
                            !slurm_.flags.empty() || min_ >= 0 || max_ >= 0)) {
    throw BadOption(
        "--partition, --time, --account, --slurm-flags, --min and --max go with --slurm");
  }
  UpOptions options = serving_.options();
  if (has_ssh) {
    options.on = with_sync(ssh_);
  } else if (pod_count_ > 0) {
    options.on = with_sync(kubernetes_);
  } else if (slurm_count_ > 0) {
    Slurm slurm{slurm_.partition, slurm_.time, slurm_.account};
    for (const std::string& words : slurm_.flags) {
      slurm.flags = slurm.flags + split_words(words);
    }
    slurm.min = min_ >= 0 ? std::optional(min_) : std::nullopt;
    slurm.max = max_ >= 0 ? std::optional(max_) : std::nullopt;
    options.on = with_sync(slurm);
  }
  options.setup = setup_;
  for (const std::string& entry : environment_) {
    const std::size_t equals = entry.find('=');
    if (equals == std::string::npos && std::getenv(entry.c_str()) == nullptr) {
      throw BadOption(fmt::format("--env {0} needs a value: {0} is not set here", entry));
    }
    options.environment[entry.substr(0, equals)] =
        equals != std::string::npos ? entry.substr(equals + 1) : std::getenv(entry.c_str());
  }
  options.timeout = std::optional<Seconds>(timeout_);
  return options;
}

GracefulInterrupt::GracefulInterrupt()
    : interruptible_([] {
        if (interrupted.exchange(false)) {
          throw Cancelled("interrupted; nothing that was being started is left");
        }
      }) {
  handle_stop_signals([](int /*number*/) { interrupted = true; });
}

GracefulInterrupt::~GracefulInterrupt() { handle_stop_signals(SIG_DFL); }

}  // namespace callsign::cli
