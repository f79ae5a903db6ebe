#include "sweep/failure_streak.hpp"

#include <algorithm>
#include <cmath>

namespace callsign::driver {

void FailureStreak::add(Ending ending) {
  if (ending == Ending::error || (ending == Ending::diverged && others_ == 0)) {
    ++length_;
  } else {
    errors_ += std::exchange(length_, 0);
    ++others_;
  }
}

bool FailureStreak::is_too_long(std::uint64_t least) const {
  constexpr double unlikely = 1e-6;
  constexpr std::uint64_t always_too_long = 100;
  const double error_rate =
      static_cast<double>(errors_ + 1) / static_cast<double>(errors_ + others_ + 2);
  return length_ >= least && (others_ == 0 || length_ >= always_too_long ||
                              std::pow(error_rate, static_cast<double>(length_)) < unlikely);
}

}  // namespace callsign::driver
