#include "search/distribution.hpp"

#include "special_functions.hpp"
#include "text/json.hpp"

#include <algorithm>
#include <array>
#include <cmath>

namespace callsign::driver {
namespace {

/// Rounds away floating-point error, so that 3 * 0.1 is 0.3.
double tidied(double number) {
  std::array<char, 32> text{};
  const char* end =
      std::to_chars(text.begin(), text.end(), number, std::chars_format::scientific, 14).ptr;
  std::from_chars(text.data(), end, number);
  return number + 0.0;
}

Value number_as(bool integer, double number) {
  return integer ? Value(static_cast<std::int64_t>(std::clamp(number, -0x1p62, 0x1p62)))
                 : Value(tidied(number));
}

}  // namespace

std::optional<double> as_number(const Value& value) {
  if (const auto* integer = value.get_if<std::int64_t>()) {
    return static_cast<double>(*integer);
  }
  const auto* real = value.get_if<double>();
  return real != nullptr ? std::optional(*real) : std::nullopt;
}

bool is_same(const Value& one, const Value& other) {
  const Value& itself = one;
  return one == other || (!(one == itself) && to_json(one) == to_json(other));
}

bool Distribution::is_constant() const {
  return family == Family::listed ? values.size() == 1
                                  : count == 1 || (family == Family::uniform && a == b);
}

bool Distribution::is_ordered() const {
  std::vector<double> numbers;
  numbers.reserve(values.size());
  for (const Value& value : values) {
    const std::optional<double> number = as_number(value);
    if (!number) {
      return false;
    }
    numbers.push_back(*number);
  }
  return std::is_sorted(numbers.begin(), numbers.end()) ||
         std::is_sorted(numbers.rbegin(), numbers.rend());
}

std::size_t Distribution::listed_index(double position) const {
  const auto past =
      std::upper_bound(cumulative.begin(), cumulative.end(), std::min(position, 1 - 1e-12));
  return std::min(static_cast<std::size_t>(past - cumulative.begin()), values.size() - 1);
}

double Distribution::middle_of(std::size_t index) const {
  return ((index > 0 ? cumulative[index - 1] : 0) + cumulative[index]) / 2;
}

double Distribution::quantile(double position) const {
  if (family == Family::uniform) {
    return std::clamp(is_log ? std::exp(std::lerp(std::log(a), std::log(b), position))
                             : std::lerp(a, b, position),
                      a, b);
  }
  // A model may propose exactly 0 or 1, where the quantile can be infinite.
  constexpr double least_tail = 1e-6;
  position = std::clamp(position, least_tail, 1 - least_tail);
  if (family == Family::beta) {
    return beta_quantile(a, b, position);
  }
  const double number = a + b * normal_quantile(position);
  return is_log ? std::exp(number) : number;
}

double Distribution::cdf(double number) const {
  if (family == Family::beta) {
    return beta_cdf(a, b, std::clamp(number, 0.0, 1.0));
  }
  if (is_log && number <= 0) {
    return 0;
  }
  if (family == Family::normal) {
    return normal_cdf(((is_log ? std::log(number) : number) - a) / b);
  }
  if (a == b) {
    return 0.5;
  }
  return std::clamp(is_log ? (std::log(number) - std::log(a)) / (std::log(b) - std::log(a))
                           : (number - a) / (b - a),
                    0.0, 1.0);
}

Value Distribution::at(double position) const {
  if (family == Family::listed) {
    return values[listed_index(position)];
  }
  if (family == Family::integers) {
    const double offset = std::min(position * static_cast<double>(count), 0x1.fffffffffffffp63);
    return grid_value(std::min(static_cast<std::uint64_t>(offset), count - 1));
  }
  const double number = quantile(position);
  return step == 0 ? Value(number)
                   : number_as(step_is_integer, std::nearbyint(number / step) * step);
}

std::optional<double> Distribution::position_of(const Value& value) const {
  if (family == Family::listed || family == Family::integers) {
    const std::optional<std::uint64_t> index = grid_index(value);
    if (!index) {
      return std::nullopt;
    }
    return family == Family::listed
               ? middle_of(*index)
               : (static_cast<double>(*index) + 0.5) / static_cast<double>(count);
  }
  const std::optional<double> number = as_number(value);
  if (!number || std::isnan(*number)) {
    return std::nullopt;
  }
  const double slack = step * (0.5 + 1e-9);
  const bool is_outside = family == Family::uniform ? *number < a - slack || *number > b + slack
                          : family == Family::beta  ? *number < -slack || *number > 1 + slack
                                                    : is_log && *number < 0;
  return is_outside ? std::nullopt
                    : std::optional((cdf(*number - step / 2) + cdf(*number + step / 2)) / 2);
}

double Distribution::snap(double position) const {
  if (family == Family::listed) {
    return middle_of(listed_index(position));
  }
  return family == Family::integers || step != 0 ? position_of(at(position)).value_or(position)
                                                 : position;
}

std::uint64_t Distribution::grid_size() const {
  if (family != Family::uniform) {
    return family == Family::listed ? values.size() : count;
  }
  const double steps = step == 0 || is_log ? 0 : std::ceil((b - a) / step - 1e-9);
  return steps >= 1 && steps < 0x1p53 ? static_cast<std::uint64_t>(steps) : 0;
}

/// Steps go from the least value, up to but not including the greatest.
Value Distribution::grid_value(std::uint64_t index) const {
  if (family == Family::listed) {
    return values[index];
  }
  if (family == Family::integers) {
    return static_cast<std::int64_t>(static_cast<std::uint64_t>(first) + index);
  }
  const double number = a + static_cast<double>(index) * step;
  return number_as(step_is_integer && std::trunc(a) == a,
                   std::abs(number) < step * 1e-9 ? 0 : number);
}

std::optional<std::uint64_t> Distribution::grid_index(const Value& value) const {
  std::uint64_t index = UINT64_MAX;
  if (family == Family::listed) {
    const auto found =
        std::ranges::find_if(values, [&](const Value& each) { return is_same(each, value); });
    index = static_cast<std::uint64_t>(found - values.begin());
  } else if (const auto* integer = value.get_if<std::int64_t>();
             integer != nullptr && family == Family::integers) {
    index = static_cast<std::uint64_t>(*integer) - static_cast<std::uint64_t>(first);
  } else if (const std::optional<double> number = as_number(value); number && step != 0) {
    const double steps = std::nearbyint((*number - a) / step);
    index = steps >= 0 && steps < 0x1p53 ? static_cast<std::uint64_t>(steps) : index;
  }
  return index < grid_size() && is_same(grid_value(index), value) ? std::optional(index)
                                                                  : std::nullopt;
}

}  // namespace callsign::driver
