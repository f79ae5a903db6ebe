// The cluster that a task gets from its context. Its calls are relayed to the task's own driver, so
// an executor needs no key, and children count towards their driver's fair share.
#pragma once

#include "modules/nested_calls.hpp"

#include <callsign/cluster.hpp>

namespace callsign::driver {

/// For `run_executor`.
OpenNestedCalls connect_to_parent_driver(std::shared_ptr<DriverLink> link);
/// `calls` must have come from that.
const Cluster& cluster_of(NestedCalls& calls);

}  // namespace callsign::driver
