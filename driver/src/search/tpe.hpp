#pragma once

#include "search/history.hpp"
#include "search/random.hpp"

namespace callsign::driver {

/// The multivariate tree-structured Parzen estimator: of some positions drawn near the best points,
/// the one that is likeliest there rather than near the rest. Running and failed points count
/// among the rest. Some point must have a loss.
Position propose_by_tpe(const Space& space, const History& history, const IsNew& is_new,
                        Random& random);

}  // namespace callsign::driver
