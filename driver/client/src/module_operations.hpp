#pragma once

#include <callsign/cluster.hpp>

namespace callsign::driver {

/// Carries out what a C++ module asks of its task's cluster. <callsign/operations.hpp> lists the
/// operations. Throws an Error.
Value serve_module(const Cluster& cluster, const Value& operation);

}  // namespace callsign::driver
