// `up`, whatever the launcher.
#pragma once

#include "launch/worker_command.hpp"
#include "os/process.hpp"

namespace callsign::driver {

/// The commands that `launch` would run, as a shell would be given them.
Words describe_launch(const Plan& plan);
/// Returns the workers once they answer. Otherwise throws with the reasons, and leaves none.
std::vector<WorkerRecord> launch(const Plan& given, const Say& say);

/// The argument that makes the `callsign` program the guard of a private cluster.
inline constexpr const char* guard_argument = "--guard";

/// A cluster directory that lasts as long as this object, or this process if that is killed:
/// another process waits for either end, and then stops the workers.
class PrivateCluster {
 public:
  PrivateCluster();
  PrivateCluster(const PrivateCluster&) = delete;
  PrivateCluster& operator=(const PrivateCluster&) = delete;
  ~PrivateCluster();

  std::string path() const { return directory_.path(); }

  /// What the other process does.
  static void guard(const ClusterDirectory& directory, pid_t owner);

 private:
  ClusterDirectory directory_;
  std::optional<os::Process> guard_;
};

}  // namespace callsign::driver
