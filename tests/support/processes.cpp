#include "support/processes.hpp"

#include "os/process_table.hpp"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <iterator>
#include <thread>

namespace callsign::test {
namespace {

namespace fs = std::filesystem;

os::Process start_worker(const std::string& cluster, const Words& flags, Words command,
                         const std::string& log_path) {
  command.insert(command.end(), {built("bin/callsign"), "worker", "--cluster", cluster});
  command.insert(command.end(), flags.begin(), flags.end());
  const Words defaults{"--module", built("lib/probe.so"), "--cpus", "1", "--listen", "127.0.0.1"};
  for (std::size_t at = 0; at < defaults.size(); at += 2) {
    if (std::find(flags.begin(), flags.end(), defaults[at]) == flags.end()) {
      command.insert(command.end(), {defaults[at], defaults[at + 1]});
    }
  }
  const os::Descriptor log(::open(log_path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
  return os::Process({.arguments = command, .descriptors = {-1, log.get(), log.get()}});
}

std::vector<pid_t> pids_in(const std::string& path) {
  std::ifstream file(path);
  return {std::istream_iterator<pid_t>(file), {}};
}

}  // namespace

std::string built(const std::string& relative) {
  return fs::canonical("/proc/self/exe").parent_path().parent_path() / relative;
}

std::string source(const std::string& relative) {
  return fs::canonical(built(SOURCE_FROM_BUILD)) / relative;
}

bool eventually(const std::function<bool()>& condition) {
  for (const Time deadline = Clock::now() + patience; !condition();
       std::this_thread::sleep_for(std::chrono::milliseconds(2))) {
    if (Clock::now() > deadline) {
      return false;
    }
  }
  return true;
}

bool is_running(pid_t pid) { return !os::process_identity(pid).empty(); }

pid_t in_child(const std::function<int()>& work) {
  const pid_t child = os::checked(::fork(), "fork");
  if (child == 0) {
    // An exception that left here would have the child run the remaining tests.
    try {
      std::_Exit(work());
    } catch (const std::exception& error) {
      std::fprintf(stderr, "%s\n", error.what());
      std::_Exit(255);
    }
  }
  return child;
}

os::ExitStatus status_of(pid_t child) {
  int status = 0;
  os::checked(::waitpid(child, &status, 0), "wait for a child");
  return WIFEXITED(status) ? os::ExitStatus{.code = WEXITSTATUS(status)}
                           : os::ExitStatus{.signal = WTERMSIG(status)};
}

std::string Folder::write(const std::string& name, std::string_view contents) const {
  const fs::path path = *this / name;
  fs::create_directories(path.parent_path());
  os::replace_file(path, contents);
  return path;
}

std::string Folder::read(const std::string& name) const {
  return os::read_file(*this / name, 64 * mebibyte);
}

Output run_program(const Words& arguments, const Words& environment) {
  const os::Captured captured =
      os::capture({.arguments = arguments, .environment = environment}, 3 * patience);
  if (!captured.status || captured.status->signal != 0) {
    throw std::runtime_error(arguments.front() + " hung or was killed: " + captured.err);
  }
  return {captured.status->code, captured.out, captured.err};
}

Output run(Words arguments, const Words& environment) {
  arguments.insert(arguments.begin(), built("bin/callsign"));
  return run_program(arguments, environment);
}

Worker::Worker(const std::string& cluster, const Words& flags, const Words& prefix)
    : process_(start_worker(cluster, flags, prefix, folder_ / "log")) {
  eventually([&] {
    for (const WorkerRecord& record : ClusterDirectory(cluster).records()) {
      record_ = record.pid == process_.pid() && record.runs_here() ? record : record_;
    }
    return !record_.id.empty() || process_.poll();
  });
  if (record_.id.empty()) {
    throw std::runtime_error("a worker did not start: " + log());
  }
}

std::vector<pid_t> Worker::executors() const { return os::children_of(process_.pid()); }

Cluster probe_cluster(int workers, int cpus) {
  return Cluster::local({.modules = {built("lib/probe.so")}, .workers = workers, .cpus = cpus});
}

std::size_t serving(const Cluster& cluster) {
  const std::vector<WorkerInfo> workers = cluster.workers();
  return static_cast<std::size_t>(
      std::count_if(workers.begin(), workers.end(),
                    [](const WorkerInfo& worker) { return worker.problem.empty(); }));
}

std::size_t Gate::arrivals() const { return pids_in(path()).size(); }

pid_t Gate::await_arrival(std::size_t count) const {
  if (!eventually([&] { return arrivals() >= count; })) {
    throw std::runtime_error("no task came to the gate");
  }
  return pids_in(path()).at(count - 1);
}

}  // namespace callsign::test
