#include "launch/local_workers.hpp"

#include "cluster/interruptible.hpp"
#include "directory/launch_report.hpp"
#include "os/host.hpp"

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

std::vector<std::string> worker_command(const LocalOptions& options, const char* launch) {
  if (options.modules.empty()) {
    throw BadOption("workers need at least one module");
  }
  if (options.workers < 1 || options.workers > max_local_workers || options.cpus < 0 ||
      options.cpus > static_cast<int>(bounds::max_cpus) || options.max_calls < 0) {
    throw BadOption(fmt::format("workers must be 1 to {}, cpus 0 to {}, and max_calls at least 0",
                                max_local_workers, bounds::max_cpus));
  }
  const int shared_out = std::max(1, static_cast<int>(os::available_cpus()) / options.workers);
  std::vector<std::string> command{
      find_command(), "worker", fmt::format("--launch={}", launch), "--listen=127.0.0.1",
      fmt::format("--cpus={}", options.cpus > 0 ? options.cpus : shared_out)};
  for (const std::string& module : options.modules) {
    command.push_back("--module=" + module);
  }
  if (options.max_calls > 0) {
    command.push_back(fmt::format("--max-calls={}", options.max_calls));
  }
  if (!options.compiler.empty()) {
    command.push_back("--compiler=" + options.compiler);
  }
  if (!options.python.empty()) {
    command.push_back("--python=" + options.python);
  }
  for (const std::string& folder : options.import_path) {
    command.push_back("--import-path=" + folder);
  }
  return command;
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

std::vector<LocalWorker> start_all(const std::vector<std::string>& command, int count,
                                   const std::string& key_text) {
  std::vector<Starting> starting;
  std::vector<WorkerRecord> records;
  try {
    for (int number = 0; number < count; ++number) {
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
  return start_all(worker_command(options, "owned"), options.workers, key.text());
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

std::vector<std::string> detached_worker_command(const LocalOptions& options,
                                                 const ClusterDirectory& directory,
                                                 const std::string& build_id) {
  std::vector<std::string> command = worker_command(options, "detached");
  command.push_back("--cluster=" + directory.path().string());
  if (!build_id.empty()) {
    command.push_back("--build-id=" + build_id);
  }
  return command;
}

std::vector<WorkerRecord> start_detached_workers(const std::vector<std::string>& command,
                                                 int count) {
  std::vector<WorkerRecord> records;
  for (LocalWorker& worker : start_all(command, count, "")) {
    worker.process.release();
    records.push_back(worker.record);
  }
  return records;
}

}  // namespace callsign::driver
