#pragma once

#include "search/history.hpp"
#include "search/random.hpp"

namespace callsign::driver {

/// The multivariate tree-structured Parzen estimator. Draws candidates near the good points, and
/// returns the one with the highest ratio of good to bad density. Running and failed points count
/// as bad. At least one point must have a loss.
Position propose_by_tpe(const Space& space, const History& history, const IsNew& is_new,
                        Random& random);

}  // namespace callsign::driver
