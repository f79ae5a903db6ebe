#pragma once

#include "search/space.hpp"

namespace callsign::driver {

/// A point of a Sobol sequence over the searched dimensions, scrambled by the seed.
Position sobol_position(const Space& space, std::int64_t seed, std::uint64_t number);

}  // namespace callsign::driver
