// Runs each worker as a Slurm job, or all of them as a step of this process's allocation. They
// share the cluster's directory with this host.
#pragma once

#include "launch/launcher.hpp"
#include "launch/slurm_queue.hpp"

namespace callsign::driver {

/// True inside a job, unless an option needs new jobs. The workers then run as a step of it.
bool is_step(const Slurm& slurm);

/// The flags that all of the user's jobs get: partition, time, account and any extra flags.
Words site_flags(const Slurm& slurm);

/// For an elastic pool, a launch returns once the first worker answers.
class SlurmLauncher final : public Launcher {
 public:
  explicit SlurmLauncher(Slurm options) : slurm_(std::move(options)) {}

  Words describe(const Plan& plan) const override;
  std::vector<WorkerRecord> launch(const Plan& plan, Time deadline, const Say& say) const override;
  /// Jobs may wait in the queue for any time.
  Seconds usual_timeout() const override { return Seconds::max(); }

 private:
  Slurm slurm_;
};

}  // namespace callsign::driver
