#pragma once

#include <callsign/future.hpp>

#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace callsign {

/// An option that is left out stays as it was, or as the function's author set it.
struct CallOptions {
  /// Held while the task runs; at first 1. Also the number of threads of its `parallel_for`.
  std::optional<int> cpus{};
  /// Further attempts after a crash or a lost worker; at first 3. With 0, it runs at most once.
  std::optional<int> retries{};
  /// Whether an exception is worth a retry too; at first not.
  std::optional<bool> retry_exceptions{};
  /// From `submit` to the result, waiting and retries included.
  std::optional<Seconds> timeout{};
  /// From the start of each attempt.
  std::optional<Seconds> run_timeout{};
  /// Set aside for the task, and the most private memory that it may add to its process and
  /// children; 0 for neither.
  std::optional<std::uint64_t> memory_bytes{};
  /// A whole number, or a share of one; at first 0. A task sees no others.
  std::optional<double> gpus{};
  /// Amounts of what workers declare with --resource.
  std::map<std::string, double> resources{};
  /// How often an actor is built again after it dies; at first 0.
  std::optional<int> restarts{};
  /// From a running task's cancellation, timeout or pruning to its kill; at first 30 s.
  std::optional<Seconds> grace{};
};

struct CloseOptions {
  /// Cancel what is unfinished, rather than wait for it.
  bool cancel = false;
};

struct DriverOptions {
  /// How long a call that no present worker can serve waits for one: by default 30 s, or 3 s with
  /// workers that this driver started.
  std::optional<Seconds> wait_for_worker{};
  /// How long a worker may be silent before it counts as lost. At least 1 s.
  Seconds worker_timeout{10};
  /// Use every worker that has a function's signature, whatever its build.
  bool allow_mixed_builds = false;
  /// Told why calls wait, and which workers are lost or left out. By default, standard error is.
  std::function<void(const std::string&)> notice{};
  /// Write what tasks print to standard error, each line marked with its task and host.
  bool show_output = true;
  /// A file to write each task's queueing, transfer, compile and run to, for Perfetto to open.
  std::filesystem::path timeline{};
};

struct WorkerOptions {
  /// C++ source files, shared libraries, Python files or importable names.
  std::vector<std::string> modules{};
  /// By SSH it is one for each host.
  int workers = 1;
  /// For each worker. 0 shares out those that this process may use.
  int cpus = 0;
  /// For each worker too. By default this process's are shared out.
  std::optional<int> gpus{};
  std::uint64_t memory_bytes = 0;
  std::map<std::string, double> resources{};
  /// How much of its objects a worker keeps in memory; by default 30% of that. The rest go to the
  /// directory, by default $TMPDIR or /var/tmp.
  std::uint64_t store_bytes = 0;
  std::string spill_directory{};
  /// Replace an executor after this many calls; 0 for never.
  int max_calls = 0;
  /// For C++ source modules: a program, perhaps with flags. By default $CXX, or c++.
  std::string compiler{};
  /// For each run of it; by default 300 s.
  std::optional<Seconds> compile_timeout{};
  /// For Python modules: an interpreter that has the callsign package. By default
  /// $CALLSIGN_PYTHON, or python3.
  std::string python{};
  /// Folders that Python searches before its usual ones.
  std::vector<std::string> import_path{};
  /// Existing programs to serve, each as "train(rate: float)=python train.py".
  std::vector<std::string> programs{};
  /// "NAME=REGEX" for each metric to find in their output.
  std::vector<std::string> metric_patterns{};
  /// Where they run; by default where the worker does.
  std::string program_directory{};
  DriverOptions driver{};
  /// The Python package sets this, for a script that is its own module. It is one line of text.
  std::string script_arguments{};
};

struct ThisHost {};

struct Ssh {
  /// "a,b", "node[01-16]", or a file with a host on each line.
  std::string hosts{};
  /// Drivers reach the workers through SSH too.
  bool tunnel = false;
  /// A folder to send to the workers, less what git ignores. They start in their copy, and load
  /// from it the modules that lie in the folder.
  std::string sync{};
  /// Keep the workers that start, though others fail.
  bool keep_partial = false;
  /// The client, with any options.
  std::string command = "ssh";
  /// Files and folders to send though git ignores them.
  std::vector<std::string> sync_include{};
};

struct Slurm {
  std::string partition{};
  std::string time{};
  std::string account{};
  /// Further flags for sbatch or srun, one word each.
  std::vector<std::string> flags{};
  /// With either, the pool follows the backlog, and expired jobs are replaced. The other is then
  /// the number of workers.
  std::optional<int> min{};
  std::optional<int> max{};
  /// As for SSH.
  std::string sync{};
  std::vector<std::string> sync_include{};
};

struct Kubernetes {
  /// It holds the callsign command, and the modules unless they are synced.
  std::string image{};
  /// By default, that of kubectl's context.
  std::string name_space{};
  /// As for SSH.
  std::string sync{};
  std::vector<std::string> sync_include{};
};

struct UpOptions {
  std::variant<ThisHost, Ssh, Slurm, Kubernetes> on{};
  /// The cluster to start or add to, which then lasts until `Cluster::down`. Without one, the
  /// workers are private, and stop when the cluster closes or the program dies.
  std::string cluster{};
  /// Shell commands that run before each worker, and its further environment variables.
  std::vector<std::string> setup{};
  std::map<std::string, std::string> environment{};
  /// As the flags of `callsign worker`.
  std::string listen{};
  std::string advertise{};
  std::string build_id{};
  std::optional<Seconds> drain_time{};
  std::optional<Seconds> idle_timeout{};
  /// For all the workers to answer. By default 10 minutes, but no limit in Slurm's queue.
  std::optional<Seconds> timeout{};
};

struct ReloadOptions {
  /// A folder that the workers were started with, to send again first.
  std::string sync{};
  /// More to send though git ignores it. What was included before stays included.
  std::vector<std::string> sync_include{};
};

struct ConnectOptions {
  /// HOST:PORT of each worker, to use instead of the records in the cluster's directory.
  std::vector<std::string> addresses{};
  /// The key, if not the one in the cluster's directory.
  std::filesystem::path key_file{};
  DriverOptions driver{};
};

}  // namespace callsign
