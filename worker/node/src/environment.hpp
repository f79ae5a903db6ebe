#pragma once

#include "dispatch/free_resources.hpp"

#include <string>

namespace callsign::worker {

/// Returns the NAME=value entries that limit numeric libraries to an executor's resources. `gpus`
/// lists all the worker's GPUs. For a gang's `rank`, which is otherwise null, it adds torchrun's.
std::vector<std::string> environment_for(const ExecutorResources& allotted,
                                         const std::vector<std::string>& gpus,
                                         const wire::Rank* rank);

}  // namespace callsign::worker
