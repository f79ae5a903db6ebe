#pragma once

#include "bounds.hpp"
#include "node/sources.hpp"

#include <map>
#include <optional>
#include <string>
#include <vector>

namespace callsign::worker {

/// Who started the worker. A launcher listens on `launcher_descriptor` for the outcome.
enum class Launch {
  by_hand,
  /// It joins its cluster, and logs to a file there.
  detached,
  /// It gets its key from its parent, writes no files, and stops when the parent does.
  owned,
  /// Started by SSH, with no shared directory. The launcher uses its standard input and output.
  remote,
  /// Like `detached`, but the launcher watches for its record instead of listening.
  job,
  /// Its cluster directory is a read-only Kubernetes Secret. Drivers find it through a Service.
  pod,
};

struct WorkerSettings {
  Sources sources;
  std::string cluster = "default";
  std::string listen;
  /// The address that drivers are given, if not the one listened on.
  std::string advertise;
  /// CPUs, memory and GPUs default to what this process is allowed to use.
  std::uint32_t cpus = 0;
  std::uint64_t memory_bytes = 0;
  std::optional<std::vector<std::string>> gpus;
  std::map<std::string, double> resources;
  /// By default 30% of its memory.
  std::uint64_t store_bytes = 0;
  std::string spill_directory;
  std::uint64_t max_calls = 0;
  Duration drain_time = bounds::drain_time;
  /// The worker stops after this long with no task, or with no driver, respectively.
  std::optional<Duration> idle_time;
  std::optional<Duration> driverless_time;
  /// A file, or "-" to read them from the launcher. Empty unless a script is its own module.
  std::string script_arguments_source;
  Launch launch = Launch::by_hand;
  /// For a worker that is launched for one detached sweep: its "NAME/ID", and its study's folder.
  std::string own_job;
  std::string own_study;
};

/// The argument that makes the `callsign` program a job's driver.
inline constexpr const char* job_argument = "--job-driver";

/// Serves until it is told to stop. Returns false if it failed and has told its launcher why;
/// any other failure is thrown.
bool run_worker(const WorkerSettings& options);

}  // namespace callsign::worker
