#pragma once

#include "launch/worker_command.hpp"

#include <callsign/value.hpp>

namespace callsign::driver {

inline constexpr int pod_port = 7000;
/// Where a pod unpacks its bundle.
inline constexpr const char* pod_working_folder = "/var/tmp/callsign";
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
  /// A List of a Secret, a headless Service, a Deployment and perhaps a ConfigMap. Throws
  /// BadOption.
  Value list(const Plan& plan, const std::string& image, const std::string& key_text) const;
  /// It holds a bundle. Throws LimitExceeded.
  Dict config_map(const Delivery& delivery) const;
  std::string config_map_name(const WorkingFolder& folder) const;

  Dict object(const char* version, const char* kind, const std::string& own_name, const char* part,
              const Dict& contents) const;
};

}  // namespace callsign::driver
