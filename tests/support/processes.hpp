// Real workers and commands, for tests.
#pragma once

#include "directory/cluster_directory.hpp"
#include "os/file.hpp"
#include "os/process.hpp"
#include "text/words.hpp"

#include <callsign/cluster.hpp>

#include <functional>

namespace callsign::test {

/// How long a test waits for what should come at once. Only a failing test waits it out.
inline constexpr std::chrono::seconds patience{120};

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
inline constexpr bool sanitized = true;
#else
inline constexpr bool sanitized = false;
#endif

/// A file that the build made: "bin/callsign", "lib/probe.so".
std::string built(const std::string& relative);
/// A file of the source tree.
std::string source(const std::string& relative);

/// Returns false if the condition is still false after `patience`.
bool eventually(const std::function<bool()>& condition);
bool is_running(pid_t pid);

/// Runs `work` in a fork, which exits with what it returns, or with 255 if it throws.
pid_t in_child(const std::function<int()>& work);
/// Waits for a child that `in_child` made.
os::ExitStatus status_of(pid_t child);

/// A directory that lasts as long as a test.
class Folder {
 public:
  std::string operator/(const std::string& name) const { return directory_.path() / name; }
  /// Returns the file's path.
  std::string write(const std::string& name, std::string_view contents) const;
  std::string read(const std::string& name) const;

 private:
  os::TemporaryDirectory directory_;
};

struct Output {
  int status;
  std::string out;
  std::string err;
};

Output run_program(const Words& arguments, const Words& environment = {});
/// Runs the callsign command.
Output run(Words arguments, const Words& environment = {});

/// A `callsign worker` on loopback, which is killed with the test.
class Worker {
 public:
  /// Serves the probe module with one CPU, unless `flags` say otherwise. `prefix` wraps the
  /// command.
  explicit Worker(const std::string& cluster, const Words& flags = {}, const Words& prefix = {});

  os::Process& process() { return process_; }
  const WorkerRecord& record() const { return record_; }
  std::vector<pid_t> executors() const;
  std::string log() const { return folder_.read("log"); }

 private:
  Folder folder_;
  os::Process process_;
  WorkerRecord record_;
};

/// Private workers that serve the probe module.
Cluster probe_cluster(int workers = 1, int cpus = 1);
/// How many of a cluster's workers have no problem.
std::size_t serving(const Cluster& cluster);

/// Holds a `probe.gate` task at its start, until the test lets it go.
class Gate {
 public:
  std::string path() const { return folder_ / "gate"; }
  /// Waits until a task has come this many times, and returns the process id of the last.
  pid_t await_arrival(std::size_t count = 1) const;
  std::size_t arrivals() const;
  void open() const { folder_.write("gate.open", ""); }

 private:
  Folder folder_;
};

}  // namespace callsign::test
