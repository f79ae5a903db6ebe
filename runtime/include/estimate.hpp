#pragma once

#include "bounds.hpp"

#include <algorithm>
#include <optional>

namespace callsign {

/// How long a function's next call will probably take.
class DurationEstimate {
 public:
  /// Falls faster than it rises: first calls are slow, and so is any call that gets descheduled.
  void observe(Duration sample) {
    value_ = !value_ ? sample : *value_ + (sample - *value_) / (sample > *value_ ? 4 : 2);
  }

  /// Never zero. Very long until there is a sample.
  Duration get() const {
    return std::max<Duration>(value_.value_or(std::chrono::hours(1)), std::chrono::microseconds(1));
  }

 private:
  std::optional<Duration> value_;
};

}  // namespace callsign
