#include "sobol.hpp"

#include "search/random.hpp"

#include <boost/random/sobol.hpp>

namespace callsign::driver {
namespace {

constexpr unsigned scrambled_bits = 32;

/// Owen scrambling: whether each bit flips is a hash of the bits above it. This preserves the
/// number of points in every power-of-two interval.
double scramble(std::uint64_t coordinate, std::int64_t key) {
  const std::uint64_t bits =
      (coordinate >> (64 - scrambled_bits)) | (std::uint64_t{1} << scrambled_bits);
  std::uint64_t flips = 0;
  for (unsigned bit = 0; bit < scrambled_bits; ++bit) {
    flips |= (Random(key, bits >> (bit + 1)).bits() & 1U) << bit;
  }
  return (static_cast<std::uint32_t>(bits ^ flips) + 0.5) * 0x1p-32;
}

}  // namespace

Position sobol_position(const Space& space, std::int64_t seed, std::uint64_t number) {
  const std::vector<std::size_t> searched = space.searched();
  boost::random::sobol sequence(std::max<std::size_t>(searched.size(), 1));
  // Boost skips the origin, but the first 2^k points are balanced only with it, so it is point 0.
  sequence.seed(number > 0 ? number - 1 : 0);
  Random keys(seed, UINT64_MAX);
  Position position(space.dimensions.size(), 0.5);
  for (const std::size_t index : searched) {
    position[index] = scramble(number > 0 ? sequence() : 0, static_cast<std::int64_t>(keys.bits()));
  }
  return position;
}

}  // namespace callsign::driver
