// Runs workers as pods through the user's `kubectl`, with one Deployment for each `up`.
#pragma once

#include "launch/launcher.hpp"

namespace callsign::driver {

/// A launch returns once every pod is ready, with their names and addresses.
class KubernetesLauncher final : public Launcher {
 public:
  explicit KubernetesLauncher(Kubernetes options) : kubernetes_(std::move(options)) {}

  Words describe(const Plan& plan) const override;
  std::vector<WorkerRecord> launch(const Plan& plan, Time deadline, const Say& say) const override;

 private:
  Kubernetes kubernetes_;
};

/// Both throw Unreachable. The second replaces the bundle for future pods. Kubernetes updates
/// mounts only later, so it also returns a command for each running pod that delivers it now.
bool has_bundle_on_kubernetes(const ClusterDirectory& directory, const WorkingFolder& folder);
std::map<std::string, Words> replace_bundle_on_kubernetes(const ClusterDirectory& directory,
                                                          const Delivery& delivery);

/// Deletes the objects that `up` created for this cluster, if any, and returns how many workers
/// they had. Throws Unreachable.
std::size_t delete_from_kubernetes(const ClusterDirectory& directory);

}  // namespace callsign::driver
