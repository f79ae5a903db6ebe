// As the command's JSON and the Python package have them.
#pragma once

#include <callsign/cluster.hpp>

#include <array>

namespace callsign::driver {

/// Studies store these.
inline constexpr std::array origin_names{"", "compiled", "disk", "memory"};

inline const char* name_of(KernelOrigin origin) {
  return origin_names.at(static_cast<std::size_t>(origin));
}

Dict as_dict(const WorkerInfo& worker);
Dict as_dict(const FunctionInfo& function);
Dict as_dict(const TaskRecord& record);

}  // namespace callsign::driver
