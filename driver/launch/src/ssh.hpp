// Runs workers on other hosts through the system's `ssh`. No shared file system is needed.
#pragma once

#include "launch/launcher.hpp"

namespace callsign::driver {

/// With `keep_partial`, a launch succeeds if any worker answers.
class SshLauncher final : public Launcher {
 public:
  explicit SshLauncher(Ssh options) : ssh_(std::move(options)) {}

  Words describe(const Plan& plan) const override;
  std::vector<WorkerRecord> launch(const Plan& plan, Time deadline, const Say& say) const override;

 private:
  Ssh ssh_;
};

/// Checks over SSH whether each worker still runs, first killing it if `kill` is set. Returns one
/// string for each worker: empty if it is gone, and otherwise the error text.
Words confirm_gone(const std::vector<WorkerRecord>& workers, bool kill);

}  // namespace callsign::driver
