#pragma once

#include "study/entry.hpp"

namespace callsign::driver {

/// Tells a run of failures that has a common cause, such as an outage, from bad luck in a sweep
/// where some trials always fail.
class FailureStreak {
 public:
  /// `worked` counts the trials that the study has had without failing.
  explicit FailureStreak(std::uint64_t worked = 0) : others_(worked) {}

  /// Once any trial has worked, one that diverges is no sign of trouble.
  void add(Ending ending);
  std::uint64_t length() const { return length_; }
  /// It is never too long while it is shorter than `least`.
  bool is_too_long(std::uint64_t least) const;

 private:
  std::uint64_t length_ = 0;
  /// The trials before it.
  std::uint64_t errors_ = 0;
  std::uint64_t others_;
};

}  // namespace callsign::driver
