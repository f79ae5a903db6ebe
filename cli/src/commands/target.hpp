#pragma once

#include "commands/launch_flags.hpp"
#include "directory/cluster_directory.hpp"
#include "jit/toolchain.hpp"
#include "terminal/command_line.hpp"

#include <callsign/cluster.hpp>

namespace callsign::cli {

void declare_cluster_name(Flags& flags, std::string& name);

class CompilerFlags {
 public:
  void declare(Flags& flags);
  void apply_to(WorkerOptions& options) const;
  worker::CompilerSettings settings() const;
  bool any() const { return !command_.empty() || timeout_; }

 private:
  std::string command_;
  std::optional<double> timeout_;
};

/// The flags of the commands that compile before any call.
class AheadFlags {
 public:
  void declare(Flags& flags);
  worker::CompilerSettings settings() const;
  bool any() const { return compiler_.any() || !gpu_architectures_.empty(); }

 private:
  CompilerFlags compiler_;
  std::vector<std::string> gpu_architectures_;
};

/// The flags that `worker`, `up` and a private cluster have in common.
class WorkerFlags {
 public:
  /// With `makes_calls`, each --module takes one value, and --memory-mib is left to CallFlags.
  void declare(Flags& flags, bool makes_calls);
  WorkerOptions options() const;
  const CompilerFlags& compiler() const { return compiler_; }
  bool serves_any() const { return !options_.modules.empty() || !options_.programs.empty(); }
  /// These two add to the values from the command line.
  void add_program(const std::string& program, const std::string& directory);
  void add_metric_pattern(const std::string& pattern) {
    options_.metric_patterns.push_back(pattern);
  }
  /// Whether any flag other than --module and --program is given.
  bool any_setting() const;

 private:
  WorkerOptions options_;
  CompilerFlags compiler_;
  int gpus_ = -1;
  int memory_mebibytes_ = 0;
  int store_mebibytes_ = 0;
  std::vector<std::string> resources_;
};

/// The flags that choose a cluster: a running one, or a private one made from modules.
class Target {
 public:
  void declare_running(Flags& flags);
  /// Like `declare_running`, plus the flags for a private cluster.
  void declare(Flags& flags);

  /// Adds the flags that start the private cluster by SSH, Slurm or Kubernetes.
  void declare_launchers(Flags& flags) { launch_.declare(flags, true); }

  /// Whether the flags name a cluster, or something for private workers to serve.
  bool is_chosen() const;
  WorkerFlags& private_workers() { return local_; }

  bool starts_workers() const { return local_.serves_any(); }
  /// The workers to start. Throws BadOption if the flags also name a running cluster.
  WorkerOptions launched_workers() const;
  /// Throws BadOption for the flags that a detached job's driver, on another host, can't follow.
  void refuse_driver_files() const;
  /// The flags that name the running cluster, each after a space.
  std::string as_flags() const;

  Cluster open() const;
  /// These two are for a running cluster.
  std::string name() const { return name_.empty() ? "default" : name_; }
  ConnectOptions connect_options() const;
  const LaunchFlags& launch() const { return launch_; }
  /// Empty unless the workers are found by a cluster's records.
  std::optional<ClusterDirectory> directory() const;

 private:
  DriverOptions driver_options() const;

  std::string name_;
  std::string key_file_;
  std::vector<std::string> addresses_;
  WorkerFlags local_;
  LaunchFlags launch_;
  int workers_ = 1;
  std::optional<double> wait_;
  bool allow_mixed_builds_ = false;
  bool hides_output_ = false;
  std::string timeline_;
  std::string results_;
};

/// The flags that say how each call is run.
class CallFlags {
 public:
  void declare(Flags& flags);
  CallOptions applied_to(CallOptions options) const;

 private:
  int cpus_ = 0;
  int retries_ = -1;
  int ranks_ = 0;
  bool fresh_process_ = false;
  bool cache_ = false;
  bool no_cache_ = false;
  bool retry_exceptions_ = false;
  std::optional<double> timeout_;
  std::optional<double> run_timeout_;
  std::optional<double> grace_;
  int memory_mebibytes_ = 0;
  std::string gpus_;
  std::vector<std::string> resources_;
};

}  // namespace callsign::cli
