#pragma once

#include <callsign/value.hpp>

namespace callsign::driver {

/// The values of one parameter, and how likely each is.
///
/// Searches see only a value's position: the share of the distribution that lies below it, from 0
/// to 1. So a uniform position follows the distribution, and a log scale needs no further care. A
/// discrete value lies at the middle of its share.
struct Distribution {
  enum class Family { listed, integers, uniform, normal, beta };

  Family family = Family::listed;

  List values{};
  /// The cumulative probability up to and including each of `values`.
  std::vector<double> cumulative{};

  std::int64_t first = 0;
  std::uint64_t count = 0;

  /// Uniform: the min and max. Normal: the mean and standard deviation. Beta: alpha and beta.
  double a = 0;
  double b = 0;
  /// Whether it is the value's logarithm that is uniform or normal.
  bool is_log = false;
  /// If not 0, values are rounded to its multiples.
  double step = 0;
  bool step_is_integer = false;

  bool is_constant() const;
  /// Whether nearby positions give similar values. True for a list only if it is sorted numbers.
  bool is_ordered() const;

  Value at(double position) const;
  /// Empty if the distribution can't produce `value`.
  std::optional<double> position_of(const Value& value) const;
  /// The position of `at(position)`.
  double snap(double position) const;

  /// The number of grid values, or 0 if a grid can't cover this distribution.
  std::uint64_t grid_size() const;
  Value grid_value(std::uint64_t index) const;
  std::optional<std::uint64_t> grid_index(const Value& value) const;

 private:
  std::size_t listed_index(double position) const;
  double middle_of(std::size_t index) const;
  double quantile(double position) const;
  double cdf(double number) const;
};

/// Converts an int or a float to double. Empty for any other kind.
std::optional<double> as_number(const Value& value);
/// Like ==, but NaN equals NaN.
bool is_same(const Value& one, const Value& other);

}  // namespace callsign::driver
