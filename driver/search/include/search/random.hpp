#pragma once

#include "search/space.hpp"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numbers>

namespace callsign::driver {

/// SplitMix64. Unlike the standard distributions, its output is the same with every C++ library.
class Random {
 public:
  /// Each stream of a seed is independent of the others.
  Random(std::int64_t seed, std::uint64_t stream) : state_(static_cast<std::uint64_t>(seed)) {
    state_ = bits() ^ stream;
    state_ = bits();
  }

  std::uint64_t bits() {
    std::uint64_t mixed = state_ += 0x9e3779b97f4a7c15U;
    mixed = (mixed ^ (mixed >> 30U)) * 0xbf58476d1ce4e5b9U;
    mixed = (mixed ^ (mixed >> 27U)) * 0x94d049bb133111ebU;
    return mixed ^ (mixed >> 31U);
  }

  /// Never 0 or 1.
  double uniform() { return (static_cast<double>(bits() >> 12U) + 0.5) * 0x1p-52; }
  std::size_t below(std::size_t limit) { return bits() % limit; }

  double normal() {
    const double radius = std::sqrt(-2 * std::log(uniform()));
    return radius * std::cos(2 * std::numbers::pi * uniform());
  }

 private:
  std::uint64_t state_;
};

inline Position random_position(const Space& space, Random& random) {
  Position position(space.dimensions.size());
  std::generate(position.begin(), position.end(), [&] { return random.uniform(); });
  return position;
}

}  // namespace callsign::driver
