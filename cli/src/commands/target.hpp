#pragma once

#include "terminal/command_line.hpp"

#include <callsign/cluster.hpp>

namespace callsign::cli {

void declare_cluster_name(Flags& flags, std::string& name);
/// The flags that `worker`, `up` and a private cluster have in common.
void declare_worker_flags(Flags& flags, LocalOptions& options, bool greedy_modules);

/// The flags that choose a cluster: a running one, or a private one made from modules.
class Target {
 public:
  void declare_running(Flags& flags);
  /// Also offers a private cluster.
  void declare(Flags& flags);

  Cluster open() const;

 private:
  std::string name_;
  std::string key_file_;
  std::vector<std::string> addresses_;
  LocalOptions local_;
  std::optional<double> wait_;
  bool allow_mixed_builds_ = false;
};

/// The flags that say how each call is run.
class CallFlags {
 public:
  void declare(Flags& flags);
  CallOptions applied_to(CallOptions options) const;

 private:
  int cpus_ = 0;
  int retries_ = -1;
  bool retry_exceptions_ = false;
  std::optional<double> timeout_;
  std::optional<double> run_timeout_;
  int memory_mebibytes_ = 0;
};

}  // namespace callsign::cli
