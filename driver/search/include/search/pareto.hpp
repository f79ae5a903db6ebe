#pragma once

#include <cstddef>
#include <vector>

namespace callsign::driver {

using Losses = std::vector<double>;

/// Whether `one` is nowhere worse than `other`, and somewhere better.
bool dominates(const Losses& one, const Losses& other);
/// The places of the rows that no other dominates, in order of their losses.
std::vector<std::size_t> pareto_front(const std::vector<Losses>& rows);

}  // namespace callsign::driver
