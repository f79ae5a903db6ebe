#pragma once

#include "search/history.hpp"

namespace callsign::driver {

/// For each dimension, its share of what a random forest explains of the ranks of the complete
/// points. Empty if they are too few.
std::vector<double> importances(const Space& space, const History& history);

}  // namespace callsign::driver
