// Workers as the pods of Deployments, one for each `up`, by way of the user's `kubectl`.
#pragma once

#include "launch/worker_command.hpp"

namespace callsign::driver {

Words describe_kubernetes_launch(const Plan& plan, const Kubernetes& kubernetes);
/// Returns once every pod is ready, with their names and addresses. Otherwise deletes what it has
/// made, and throws.
std::vector<WorkerRecord> launch_on_kubernetes(const Plan& plan, const Kubernetes& kubernetes,
                                               Time deadline, const Say& say);

/// These two throw Unreachable. Pods that start after the second get the new bundle. It returns, by
/// pod, the commands that give it to those that run, whose mounts Kubernetes updates only later.
bool has_bundle_on_kubernetes(const ClusterDirectory& directory, const WorkingFolder& folder);
std::map<std::string, Words> replace_bundle_on_kubernetes(const ClusterDirectory& directory,
                                                          const Delivery& delivery);

/// Deletes what `up` has made there for this cluster, if anything, and returns how many workers
/// that was. Throws Unreachable.
std::size_t delete_from_kubernetes(const ClusterDirectory& directory);

}  // namespace callsign::driver
