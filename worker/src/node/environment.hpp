#pragma once

#include "node/ledger.hpp"

#include <string>

namespace callsign::worker {

/// The NAME=value entries that keep numeric libraries to an executor's outfit. `gpus` are the
/// worker's.
std::vector<std::string> environment_for(const Outfit& outfit,
                                         const std::vector<std::string>& gpus);

}  // namespace callsign::worker
