// As the command's JSON and the Python package have them.
#pragma once

#include <callsign/cluster.hpp>

namespace callsign::driver {

Dict as_dict(const WorkerInfo& worker);
Dict as_dict(const FunctionInfo& function);

}  // namespace callsign::driver
