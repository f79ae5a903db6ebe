#pragma once

#include "launch/worker_command.hpp"

#include <callsign/value.hpp>

namespace callsign::driver {

inline constexpr int pod_port = 7000;
/// Its value is the name of a cluster's Secret and Service.
inline constexpr const char* cluster_label = "callsign/cluster";
/// Its value is a Deployment's name.
inline constexpr const char* group_label = "callsign/group";

/// What one `up` gives Kubernetes.
struct Manifests {
  std::string name;
  std::string name_space;
  std::string deployment;

  /// What drivers look up.
  std::string service_address() const;
  /// A List of a Secret, a headless Service and a Deployment. Throws BadOption.
  Value list(const Plan& plan, const std::string& image, const std::string& key_text) const;
};

}  // namespace callsign::driver
