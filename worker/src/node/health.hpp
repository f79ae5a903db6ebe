#pragma once

#include "link/setup.hpp"
#include "wire/messages.hpp"

namespace callsign::worker {

/// What `callsign doctor` wants to know of these images' compiler and cache. It only looks at
/// files, so it is quick enough for every greeting.
wire::Health check_health(const std::vector<const ExecutorSetup*>& setups);

}  // namespace callsign::worker
