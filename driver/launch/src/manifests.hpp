#pragma once

#include "launch/worker_command.hpp"

#include <callsign/value.hpp>

namespace callsign::driver {

inline constexpr int pod_port = 7000;
/// Where a pod unpacks its bundle.
inline constexpr const char* pod_working_folder = "/var/tmp/callsign";
/// The label whose value is the name of a cluster's Secret and Service.
inline constexpr const char* cluster_label = "callsign/cluster";
/// The label whose value is a Deployment's name.
inline constexpr const char* group_label = "callsign/group";

/// The Kubernetes objects that one `up` creates.
struct Manifests {
  std::string name;
  std::string name_space;
  std::string deployment;

  /// The address that drivers resolve to find the pods.
  std::string service_address() const;
  /// A List of a Secret, a headless Service, a Deployment and any ConfigMap. Throws BadOption.
  Value list(const Plan& plan, const std::string& image, const std::string& key_text) const;
  /// The ConfigMap that holds a bundle. Throws LimitExceeded.
  Dict config_map(const Delivery& delivery) const;
  std::string config_map_name(const WorkingFolder& folder) const;

  Dict object(const char* version, const char* kind, const std::string& own_name, const char* part,
              const Dict& contents) const;
};

}  // namespace callsign::driver
