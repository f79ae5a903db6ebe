#pragma once

#include "launch/worker_command.hpp"

namespace callsign::driver {

/// One way to start a plan's workers. `launcher_for`, in launch.cpp, picks it by the plan's
/// options.
class Launcher {
 public:
  virtual ~Launcher() = default;

  /// The commands that `launch` would run, as a shell would be given them. It changes nothing, and
  /// throws BadOption for a wrong option.
  virtual Words describe(const Plan& plan) const = 0;
  /// Returns the workers once they answer. Otherwise it throws with the reasons, and leaves none.
  virtual std::vector<WorkerRecord> launch(const Plan& plan, Time deadline,
                                           const Say& say) const = 0;
  /// How long workers get to answer, unless the plan says.
  virtual Seconds usual_timeout() const { return bounds::launch_time; }
};

}  // namespace callsign::driver
