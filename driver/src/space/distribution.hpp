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
  /// For each of those, the sum of its probability and the earlier ones'.
  std::vector<double> cumulative{};

  std::int64_t first = 0;
  std::uint64_t count = 0;

  /// The least and greatest value; the mean and deviation; or alpha and beta.
  double a = 0;
  double b = 0;
  /// The logarithm is what is uniform or normal.
  bool is_log = false;
  /// If not 0, values are rounded to its multiples.
  double step = 0;
  bool step_is_integer = false;

  bool is_constant() const;
  /// Whether values at near positions are alike. Listed numbers are, if they are in order.
  bool is_ordered() const;

  Value at(double position) const;
  /// Empty for a value that it never gives.
  std::optional<double> position_of(const Value& value) const;
  /// The position of `at(position)`.
  double snap(double position) const;

  /// 0 if a grid can't cover it.
  std::uint64_t grid_size() const;
  Value grid_value(std::uint64_t index) const;
  std::optional<std::uint64_t> grid_index(const Value& value) const;

 private:
  std::size_t listed_index(double position) const;
  double middle_of(std::size_t index) const;
  double quantile(double position) const;
  double cdf(double number) const;
};

/// An int or a float.
std::optional<double> as_number(const Value& value);
/// As ==, but a NaN is itself.
bool is_same(const Value& one, const Value& other);

}  // namespace callsign::driver
