// Converts public structs to the dicts that the command's JSON and the Python package use.
#pragma once

#include <callsign/cluster.hpp>

namespace callsign::driver {

Dict as_dict(const WorkerInfo& worker);
Dict as_dict(const FunctionInfo& function);

}  // namespace callsign::driver
