#include "launch/local_workers.hpp"

#include "directory/launch_report.hpp"
#include "os/allotment.hpp"
#include "os/host.hpp"
#include "os/interruptible.hpp"
#include "os/memory.hpp"
#include "os/process_table.hpp"
#include "text/wording.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <array>
#include <csignal>

namespace callsign::driver {
namespace {

constexpr std::chrono::seconds exit_time{5};

/// The flags for one worker's share of this host. GPUs beyond those detected are assumed to exist.
Words share_of(const WorkerOptions& options, const os::Allotment& host, std::size_t worker) {
  const auto workers = static_cast<std::size_t>(options.workers);
  const std::size_t all_gpus =
      options.gpus ? workers * static_cast<std::size_t>(*options.gpus) : host.gpus.size();
  const std::vector<std::string> named = host.gpus_for(all_gpus);
  std::vector<std::string> gpus;
  for (std::size_t at = worker; at < named.size(); at += workers) {
    gpus.push_back(named[at]);
  }
  const auto cpus = options.cpus > 0 ? static_cast<std::size_t>(options.cpus)
                                     : std::max<std::size_t>(1, host.cpus / workers);
  Words flags{fmt::format("--cpus={}", cpus)};
  // Inside a Slurm step, only this process can detect its share of memory; a worker can't.
  if (options.memory_bytes > 0 || workers > 1 || os::environment("SLURM_GTIDS")) {
    flags.push_back("--memory-mib=" + in_mebibytes(options.memory_bytes > 0
                                                       ? options.memory_bytes
                                                       : host.memory_bytes / workers));
  }
  if (options.gpus || !host.gpus.empty()) {
    flags.push_back(gpus.empty() ? "--gpus=0" : "--gpu-ids=" + join(gpus, ","));
  }
  return flags;
}

std::vector<Words> commands_for(const WorkerOptions& options, const Words& common) {
  const os::Allotment host = os::Allotment::detect_own_share();
  std::vector<Words> commands(static_cast<std::size_t>(options.workers));
  for (std::size_t worker = 0; worker < commands.size(); ++worker) {
    commands[worker] = common + share_of(options, host, worker) +
                       script_arguments_flag(options, os::path_of(arguments_descriptor));
  }
  return commands;
}

os::Process spawn(const Words& command, const Words& environment, int socket, int arguments) {
  // The worker gets its own session, so that Ctrl-C at our terminal doesn't reach it.
  std::vector<int> descriptors{-1, STDERR_FILENO, STDERR_FILENO, socket};
  if (arguments >= 0) {
    descriptors.push_back(arguments);
  }
  return start_callsign({.arguments = command,
                         .descriptors = descriptors,
                         .environment = environment,
                         .group = os::Command::Group::own_session});
}

/// Where a task's debugger may prompt. Empty if standard input is not a terminal.
std::string own_terminal() {
  std::array<char, 256> name{};
  return ::ttyname_r(STDIN_FILENO, name.data(), name.size()) == 0 ? name.data() : "";
}

WorkerRecord await_report(os::Process& process, int socket, Time deadline) {
  while (!os::wait_readable(socket, Clock::now() + bounds::tick)) {
    Interruptible::check();
    if (Clock::now() > deadline) {
      throw Unreachable("a worker was not ready in time");
    }
  }
  std::string report;
  // Read twice: a worker that dies with its key unread resets the socket, ahead of any report.
  if (!os::read_some(socket, report)) {
    os::read_some(socket, report);
  }
  if (report.empty()) {
    const std::optional<os::ExitStatus> status = process.wait_until(Clock::now() + exit_time);
    throw Unreachable(
        fmt::format("a worker {} before it was ready", status ? status->describe() : "hung up"));
  }
  return read_launch_report(report);
}

/// These commands need the plan's variables in their environment.
std::vector<Words> local_commands(const Plan& plan) {
  const UpOptions where = without_environment(plan.where);
  Words common = worker_arguments(plan, "detached");
  if (where.listen.empty()) {
    common.emplace_back("--listen=127.0.0.1");
  }
  common.push_back("--cluster=" + plan.directory.path().string());
  std::vector<Words> commands = commands_for(plan.workers, common);
  for (Words& command : commands) {
    command = where.setup.empty() ? Words{find_command()} + command
                                  : Words{"bash", "-c", worker_script(where, command)};
  }
  return commands;
}

}  // namespace

Words LocalLauncher::describe(const Plan& plan) const {
  Words lines;
  for (const Words& command : local_commands(plan)) {
    lines.push_back(line_with_environment(plan.where, command));
  }
  return lines;
}

std::vector<WorkerRecord> LocalLauncher::launch(const Plan& plan, Time deadline,
                                                const Say& /*say*/) const {
  LocalWorkers workers(plan, deadline);
  workers.release();
  return workers.records();
}

LocalWorkers::LocalWorkers(const WorkerOptions& options, const transport::ClusterKey& key)
    : LocalWorkers() {
  start(commands_for(options, Words{find_command()} + worker_arguments(options, "owned") +
                                  Words{"--listen=127.0.0.1"}),
        {"CALLSIGN_TERMINAL=" + own_terminal()}, key.text(), options.script_arguments, Time::max());
}

LocalWorkers::LocalWorkers(const Plan& plan, Time deadline) : LocalWorkers() {
  start(local_commands(plan), environment_entries(plan.where) + Words{"CALLSIGN_TERMINAL="}, "",
        plan.workers.script_arguments, deadline);
}

void LocalWorkers::start(const std::vector<Words>& commands, const Words& environment,
                         const std::string& key_text, const std::string& script_arguments,
                         Time deadline) {
  const os::Descriptor arguments = script_arguments.empty()
                                       ? os::Descriptor()
                                       : os::sealed_segment("callsign-arguments", script_arguments);
  std::vector<os::Descriptor> sockets;
  for (const Words& command : commands) {
    auto [ours, theirs] = os::make_socket_pair();
    os::write_all(ours.get(), key_text);
    processes_.push_back(spawn(command, environment, theirs.get(), arguments.get()));
    sockets.push_back(std::move(ours));
  }
  for (std::size_t at = 0; at < sockets.size(); ++at) {
    records_.push_back(await_report(processes_[at], sockets[at].get(), deadline));
  }
}

void LocalWorkers::release() {
  for (os::Process& process : processes_) {
    process.release();
  }
  processes_.clear();
}

LocalWorkers::~LocalWorkers() {
  for (const os::Process& process : processes_) {
    // SIGINT tells a private worker not to wait for running tasks.
    process.signal(SIGINT);
    process.signal(SIGCONT);
  }
  const Time deadline = Clock::now() + bounds::grace + exit_time;
  for (os::Process& process : processes_) {
    // Keep waiting while the worker has executors: their tasks' grace may outlast our deadline.
    for (Time next = deadline; !process.wait_until(next) &&
                               next < deadline + std::chrono::hours(1) &&
                               !os::children_of(process.pid()).empty();) {
      next = Clock::now() + exit_time;
    }
  }
}

}  // namespace callsign::driver
