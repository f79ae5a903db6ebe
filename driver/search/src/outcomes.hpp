// What the models make of points that have ended.
#pragma once

#include "search/history.hpp"

namespace callsign::driver {

/// Each point's loss in one metric, or NaN if it has none. In the first metric, a pruned point gets
/// an estimate of the loss that it would have ended with.
std::vector<double> final_losses(const Points& ended, std::size_t metric);

/// Moves the `count` best points to the front, in order. With several metrics, those are the first
/// Pareto fronts. A point that breaks a constraint comes after all that don't.
void put_best_first(Points& ended, std::size_t count);

/// The places of `numbers`, from the least to the greatest.
std::vector<std::size_t> order_of(const std::vector<double>& numbers);

}  // namespace callsign::driver
