#pragma once

#include "os/interruptible.hpp"
#include "terminal/command_line.hpp"

#include <callsign/options.hpp>

namespace callsign::cli {

/// The flags that `worker` takes, and that a launcher passes on to it.
class ServingFlags {
 public:
  void declare(Flags& flags);
  UpOptions options() const;

 private:
  UpOptions options_;
  std::optional<double> drain_time_;
  std::optional<double> idle_timeout_;
};

/// The flags that say where workers are started.
class LaunchFlags {
 public:
  /// With `makes_calls`, omits --local and --timeout: the command has --workers and a call timeout.
  void declare(Flags& flags, bool makes_calls);

  bool is_given() const { return launchers_given() > 0; }
  /// Whether any flag is given that needs a launcher, even for workers on this host.
  bool any_setting() const;
  int count() const { return std::max({local_, slurm_count_, pod_count_, 1}); }
  /// Throws BadOption for flags that don't go together.
  UpOptions options() const;

 private:
  int launchers_given() const {
    return int{local_ > 0} + int{!ssh_.hosts.empty()} + int{slurm_count_ > 0} + int{pod_count_ > 0};
  }

  ServingFlags serving_;
  int local_ = 0;
  Ssh ssh_;
  Slurm slurm_;
  int slurm_count_ = 0;
  Kubernetes kubernetes_;
  int pod_count_ = 0;
  int min_ = -1;
  int max_ = -1;
  ReloadOptions sync_;
  std::vector<std::string> setup_;
  std::vector<std::string> environment_;
  std::optional<double> timeout_;
};

/// While this object lives, Ctrl-C, SIGTERM and SIGHUP make the driver's waits throw, so that a
/// launch is rolled back.
class GracefulInterrupt {
 public:
  GracefulInterrupt();
  GracefulInterrupt(const GracefulInterrupt&) = delete;
  GracefulInterrupt& operator=(const GracefulInterrupt&) = delete;
  ~GracefulInterrupt();

 private:
  Interruptible interruptible_;
};

}  // namespace callsign::cli
