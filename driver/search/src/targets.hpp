// Turns losses into what a Gaussian process can fit: numbers near 1 in size, with no long tail.
#pragma once

#include "search/history.hpp"

namespace callsign::driver {

/// One quantity to model, for each point. NaN where it is unknown.
using Targets = std::vector<double>;

/// A point that has failed is the worst.
Targets targets_of_metric(const Points& ended, std::size_t metric);
/// 0 stays the bound.
Targets targets_of_bound(const Points& ended, std::size_t bound);
/// Several metrics as one: the greatest of their weighted distances from their best.
Targets scalarised(const std::vector<Targets>& metrics, const std::vector<double>& weights);

}  // namespace callsign::driver
