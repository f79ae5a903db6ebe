#pragma once

#include "search/history.hpp"

namespace callsign::driver {

/// Fits a random forest to the ranks of the complete points, and returns each dimension's share of
/// the explained variance. Empty if there are too few points.
std::vector<double> importances(const Space& space, const History& history);

}  // namespace callsign::driver
