#pragma once

#include "study/entry.hpp"

namespace callsign::driver {

/// Tells a run of failures that has a common cause, such as an outage, from bad luck in a sweep
/// where some trials always fail.
class FailureStreak {
 public:
  /// `worked` is how many of the study's earlier trials ended without failing.
  explicit FailureStreak(std::uint64_t worked = 0) : others_(worked) {}

  /// Records a trial's ending. A diverged trial counts as a failure only until some trial works.
  void add(Ending ending);
  std::uint64_t length() const { return length_; }
  /// Whether the streak is too long to be chance. Always false while it is shorter than `least`.
  bool is_too_long(std::uint64_t least) const;

 private:
  std::uint64_t length_ = 0;
  /// How many trials before the current streak failed, and how many didn't.
  std::uint64_t errors_ = 0;
  std::uint64_t others_;
};

}  // namespace callsign::driver
