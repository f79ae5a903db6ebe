#pragma once

#include "search/random.hpp"

namespace callsign::driver {

/// Population training's step: moves these dimensions of `params` a little, or now and then draws
/// one anew. The others keep their values.
Dict perturbed(const Space& space, const Dict& params, const std::vector<std::size_t>& moving,
               Random& random);

}  // namespace callsign::driver
