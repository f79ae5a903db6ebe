// What a sweep judges its trials by.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

namespace callsign::driver {

struct Metric {
  std::string name;
  bool maximize = false;
  std::optional<double> target{};
  /// A regular expression that finds the metric in a program's output.
  std::string pattern{};
  int line = 0;

  /// Converts a value to a loss, where lower is better. The same call converts back.
  double loss_of(double value) const { return maximize ? -value : value; }
};

/// One side of a constraint.
struct Bound {
  std::string name;
  bool is_least;
  double limit;
  int line;

  /// Above 0 if the value breaks it.
  double excess_of(double value) const { return is_least ? limit - value : value - limit; }
};

}  // namespace callsign::driver
