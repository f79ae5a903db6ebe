#pragma once

#include <callsign/call_options.hpp>
#include <callsign/future.hpp>

#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace callsign {

struct CloseOptions {
  /// Cancel unfinished work instead of waiting for it.
  bool cancel = false;
};

struct DriverOptions {
  /// How long a call waits for a suitable worker when none is connected: by default 30 s, or 3 s if
  /// this driver started the workers.
  std::optional<Seconds> wait_for_worker{};
  /// How long a worker may be silent before it counts as lost. At least 1 s.
  Seconds worker_timeout{10};
  /// Use every worker that has a function's signature, whatever its build.
  bool allow_mixed_builds = false;
  /// Receives notices: why calls wait, and which workers are lost or left out. Default: stderr.
  std::function<void(const std::string&)> notice{};
  /// Write what tasks print to standard error, each line marked with its task and host.
  bool show_output = true;
  /// A trace file for Perfetto, with each task's queueing, transfer, compile and run times.
  std::filesystem::path timeline{};
  /// The folder of cached results; by default one under $CALLSIGN_HOME.
  std::filesystem::path results{};
  /// Give a notice of why a cached call runs, once for each function and reason.
  bool explain_cache = false;
};

struct WorkerOptions {
  /// C++ source files, shared libraries, Python files or importable names.
  std::vector<std::string> modules{};
  /// The number of workers. With SSH it must be 1, which means one on each host.
  int workers = 1;
  /// CPUs for each worker. 0 divides this process's CPUs among the workers.
  int cpus = 0;
  /// GPUs for each worker. By default this process's GPUs are divided among the workers.
  std::optional<int> gpus{};
  std::uint64_t memory_bytes = 0;
  std::map<std::string, double> resources{};
  /// Bytes of objects that a worker keeps in memory; by default 30% of its memory. The rest spill
  /// to `spill_directory`, by default $TMPDIR or /var/tmp.
  std::uint64_t store_bytes = 0;
  std::string spill_directory{};
  /// Replace an executor after this many calls; 0 for never.
  int max_calls = 0;
  /// The compiler for C++ source modules, optionally with flags. By default $CXX, or c++.
  std::string compiler{};
  /// The time limit for each run of the compiler; by default 300 s.
  std::optional<Seconds> compile_timeout{};
  /// The interpreter for Python modules, which must have the callsign package. By default
  /// $CALLSIGN_PYTHON, or python3.
  std::string python{};
  /// Folders that Python searches before its usual ones.
  std::vector<std::string> import_path{};
  /// Existing programs to serve, each as "train(rate: float)=python train.py".
  std::vector<std::string> programs{};
  /// "NAME=REGEX" for each metric to find in the programs' output.
  std::vector<std::string> metric_patterns{};
  /// The programs' working directory; by default the worker's.
  std::string program_directory{};
  DriverOptions driver{};
  /// A driver script's command-line arguments, encoded as one line. The Python package sets this.
  std::string script_arguments{};
};

struct ThisHost {};

struct Ssh {
  /// "a,b", "node[01-16]", or a file with a host on each line.
  std::string hosts{};
  /// Drivers reach the workers through SSH too.
  bool tunnel = false;
  /// A folder to copy to the workers, without the files that git ignores. Each worker starts in its
  /// copy, and uses it for the modules that are inside the folder.
  std::string sync{};
  /// Keep the workers that start even if others fail.
  bool keep_partial = false;
  /// The SSH client's command, with any options.
  std::string command = "ssh";
  /// Files and folders to send even though git ignores them.
  std::vector<std::string> sync_include{};
};

struct Slurm {
  std::string partition{};
  std::string time{};
  std::string account{};
  /// Further flags for sbatch or srun, one word each.
  std::vector<std::string> flags{};
  /// Setting either makes an elastic pool, which follows the backlog and replaces expired jobs. The
  /// unset one defaults to the number of workers.
  std::optional<int> min{};
  std::optional<int> max{};
  /// As for SSH.
  std::string sync{};
  std::vector<std::string> sync_include{};
};

struct Kubernetes {
  /// The container image. It must hold the callsign command, and any modules that aren't synced.
  std::string image{};
  /// By default, the namespace of kubectl's current context.
  std::string name_space{};
  /// As for SSH.
  std::string sync{};
  std::vector<std::string> sync_include{};
};

struct UpOptions {
  std::variant<ThisHost, Ssh, Slurm, Kubernetes> on{};
  /// The name of a cluster to start or extend, which then lasts until `Cluster::down`. If empty,
  /// the workers are private, and stop when the cluster closes or the program dies.
  std::string cluster{};
  /// Shell commands to run before each worker starts, and extra environment variables for it.
  std::vector<std::string> setup{};
  std::map<std::string, std::string> environment{};
  /// These set the `callsign worker` flags of the same names.
  std::string listen{};
  std::string advertise{};
  std::string build_id{};
  std::optional<Seconds> drain_time{};
  std::optional<Seconds> idle_timeout{};
  /// How long to wait for all workers to answer. By default 10 minutes; no limit in Slurm's queue.
  std::optional<Seconds> timeout{};
};

struct ReloadOptions {
  /// A folder to send again before reloading. The workers must have been started with it.
  std::string sync{};
  /// More git-ignored paths to send. Paths that were included before stay included.
  std::vector<std::string> sync_include{};
};

struct ConnectOptions {
  /// HOST:PORT of each worker, to use instead of the records in the cluster's directory.
  std::vector<std::string> addresses{};
  /// A key file to use instead of the one in the cluster's directory.
  std::filesystem::path key_file{};
  DriverOptions driver{};
};

}  // namespace callsign
