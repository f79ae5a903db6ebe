#include "launch/local_workers.hpp"

#include "cluster/interruptible.hpp"
#include "directory/launch_report.hpp"
#include "os/allotment.hpp"
#include "os/host.hpp"
#include "resources.hpp"
#include "text/wording.hpp"

#include <dlfcn.h>
#include <fmt/core.h>
#include <unistd.h>

#include <csignal>

namespace callsign::driver {
namespace {

namespace fs = std::filesystem;

constexpr int max_local_workers = 1024;
constexpr std::chrono::seconds exit_time{5};

/// CALLSIGN_COMMAND, or the command that was installed with this code, or whatever is on the PATH.
std::string find_command() {
  if (const auto named = os::environment("CALLSIGN_COMMAND")) {
    return *named;
  }
  Dl_info library{};
  ::dladdr(reinterpret_cast<void*>(&find_command), &library);
  std::error_code ignored;
  // If this code is part of a program, the loader knows it only by the name that it was run under.
  for (const char* file : {library.dli_fname, "/proc/self/exe"}) {
    const fs::path directory = fs::canonical(file != nullptr ? file : "", ignored).parent_path();
    for (const char* relative :
         {"bin/callsign", "../bin/callsign", "../../bin/callsign", "callsign"}) {
      const fs::path candidate = (directory / relative).lexically_normal();
      if (!directory.empty() && fs::is_regular_file(candidate, ignored) &&
          ::access(candidate.c_str(), X_OK) == 0) {
        return candidate;
      }
    }
  }
  return "callsign";
}

std::string in_mebibytes(std::uint64_t bytes) {
  return std::to_string(
      std::min<std::uint64_t>(bytes / mebibyte + (bytes % mebibyte != 0 ? 1 : 0), INT32_MAX));
}

/// A worker's part of this host. GPUs past those that the host has are taken on trust.
Command share_of(const LocalOptions& options, const os::Allotment& host, std::size_t worker) {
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
  Command flags{fmt::format("--cpus={}", cpus)};
  if (options.memory_bytes > 0 || workers > 1) {
    flags.push_back("--memory-mib=" + in_mebibytes(options.memory_bytes > 0
                                                       ? options.memory_bytes
                                                       : host.memory_bytes / workers));
  }
  if (!gpus.empty() || !host.gpus.empty()) {
    flags.push_back(gpus.empty() ? "--gpus=0" : "--gpu-ids=" + join(gpus, ","));
  }
  return flags;
}

Command common_command(const LocalOptions& options, const char* launch) {
  if (options.modules.empty()) {
    throw BadOption("workers need at least one module");
  }
  if (options.workers < 1 || options.workers > max_local_workers || options.cpus < 0 ||
      options.cpus > static_cast<int>(bounds::max_cpus) || options.max_calls < 0) {
    throw BadOption(fmt::format("workers must be 1 to {}, cpus 0 to {}, and max_calls at least 0",
                                max_local_workers, bounds::max_cpus));
  }
  if (options.gpus.value_or(0) < 0 ||
      options.gpus.value_or(0) > static_cast<int>(bounds::max_gpus)) {
    throw BadOption(fmt::format("gpus must be 0 to {}", bounds::max_gpus));
  }
  Command command{find_command(), "worker", fmt::format("--launch={}", launch),
                  "--listen=127.0.0.1"};
  for (const std::string& module : options.modules) {
    command.push_back("--module=" + module);
  }
  if (options.max_calls > 0) {
    command.push_back(fmt::format("--max-calls={}", options.max_calls));
  }
  if (!options.compiler.empty()) {
    command.push_back("--compiler=" + options.compiler);
  }
  if (options.compile_timeout) {
    command.push_back(fmt::format("--compile-timeout={}", options.compile_timeout->count()));
  }
  if (!options.python.empty()) {
    command.push_back("--python=" + options.python);
  }
  for (const std::string& folder : options.import_path) {
    command.push_back("--import-path=" + folder);
  }
  for (const auto& [name, amount] : options.resources) {
    custom_amount(name, amount);
    command.push_back(fmt::format("--resource={}={}", name, amount));
  }
  if (options.store_bytes > 0) {
    command.push_back("--store-mib=" + in_mebibytes(options.store_bytes));
  }
  if (!options.spill_directory.empty()) {
    command.push_back("--spill-dir=" + options.spill_directory);
  }
  return command;
}

std::vector<Command> commands_for(const LocalOptions& options, const Command& common) {
  const os::Allotment host = os::Allotment::detect();
  std::vector<Command> commands(static_cast<std::size_t>(options.workers), common);
  for (std::size_t worker = 0; worker < commands.size(); ++worker) {
    const Command share = share_of(options, host, worker);
    commands[worker].insert(commands[worker].end(), share.begin(), share.end());
  }
  return commands;
}

struct Starting {
  os::Process process;
  os::Descriptor socket;
};

Starting spawn(const std::vector<std::string>& command, const std::string& key_text) {
  auto [ours, theirs] = os::make_socket_pair();
  os::write_all(ours.get(), key_text);
  try {
    // In a session of its own, Ctrl-C at our terminal doesn't reach it.
    return {os::Process({.arguments = command,
                         .descriptors = {-1, STDERR_FILENO, STDERR_FILENO, theirs.get()},
                         .group = os::Command::Group::own_session}),
            std::move(ours)};
  } catch (const std::system_error& error) {
    throw Unreachable(fmt::format(
        "{}; put the callsign command on the PATH, or set CALLSIGN_COMMAND", error.what()));
  }
}

WorkerRecord await_report(Starting& worker) {
  while (!os::wait_readable(worker.socket.get(), Clock::now() + bounds::tick)) {
    Interruptible::check();
  }
  std::string report;
  // A worker that dies before it reads its key resets the socket, ahead of any report.
  if (!os::read_some(worker.socket.get(), report) && !os::read_some(worker.socket.get(), report)) {
    const std::optional<os::ExitStatus> status =
        worker.process.wait_until(Clock::now() + exit_time);
    throw Unreachable(
        fmt::format("a worker {} before it was ready", status ? status->describe() : "hung up"));
  }
  return read_launch_report(report);
}

void stop(const std::vector<os::Process*>& processes) {
  for (const os::Process* process : processes) {
    // The second signal tells it not to wait for running tasks.
    process->signal(SIGTERM);
    process->signal(SIGINT);
    process->signal(SIGCONT);
  }
  const Time deadline = Clock::now() + exit_time;
  for (os::Process* process : processes) {
    process->wait_until(deadline);
  }
}

std::vector<LocalWorker> start_all(const std::vector<Command>& commands,
                                   const std::string& key_text) {
  std::vector<Starting> starting;
  std::vector<WorkerRecord> records;
  try {
    for (const Command& command : commands) {
      starting.push_back(spawn(command, key_text));
    }
    for (Starting& worker : starting) {
      records.push_back(await_report(worker));
    }
  } catch (...) {
    std::vector<os::Process*> processes;
    processes.reserve(starting.size());
    for (Starting& worker : starting) {
      processes.push_back(&worker.process);
    }
    stop(processes);
    throw;
  }
  std::vector<LocalWorker> workers;
  for (std::size_t at = 0; at < records.size(); ++at) {
    workers.push_back({std::move(starting[at].process), records[at]});
  }
  return workers;
}

}  // namespace

std::vector<LocalWorker> start_owned_workers(const LocalOptions& options,
                                             const transport::ClusterKey& key) {
  return start_all(commands_for(options, common_command(options, "owned")), key.text());
}

void stop_owned_workers(std::vector<LocalWorker>& workers) {
  std::vector<os::Process*> processes;
  processes.reserve(workers.size());
  for (LocalWorker& worker : workers) {
    processes.push_back(&worker.process);
  }
  stop(processes);
  workers.clear();
}

std::vector<Command> detached_worker_commands(const LocalOptions& options,
                                              const ClusterDirectory& directory,
                                              const std::string& build_id) {
  Command command = common_command(options, "detached");
  command.push_back("--cluster=" + directory.path().string());
  if (!build_id.empty()) {
    command.push_back("--build-id=" + build_id);
  }
  return commands_for(options, command);
}

std::vector<WorkerRecord> start_detached_workers(const std::vector<Command>& commands) {
  std::vector<WorkerRecord> records;
  for (LocalWorker& worker : start_all(commands, "")) {
    worker.process.release();
    records.push_back(worker.record);
  }
  return records;
}

}  // namespace callsign::driver
