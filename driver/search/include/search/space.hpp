#pragma once

#include "search/distribution.hpp"

#include <functional>

namespace callsign::driver {

/// A position in each dimension of a space, or NaN where its conditions don't hold.
using Position = std::vector<double>;

struct Dimension {
  /// Holds when the earlier dimension `parent` has one of `values`.
  struct Condition {
    std::size_t parent;
    List values;

    bool admits(const Value& value) const;
  };

  std::vector<std::string> path;  ///< Several names for a nested parameter.
  int line = 0;
  Distribution distribution{};
  std::vector<Condition> conditions{};
  /// The dimension's settings, as written in the sweep file.
  Value settings{};

  /// Its path, with dots between.
  std::string name() const;
  /// This dimension's value in `params`, or null if it is absent.
  const Value* find_in(const Dict& params) const;
};

/// A sweep's parameters.
struct Space {
  std::vector<Dimension> dimensions;

  /// Builds parameters by calling `choose`, in order, for each dimension whose conditions hold.
  Dict build(const std::function<Value(std::size_t dimension)>& choose) const;
  Dict at(const Position& position) const;
  /// Empty if `params` is not a point of this space.
  std::optional<Position> position_of(const Dict& params) const;
  /// Like `position_of`, but gives NaN for each value that is absent or outside its dimension.
  Position loose_position_of(const Dict& params) const;
  /// The position of `at(position)`.
  Position snap(Position position) const;
  /// The dimensions that have more than one value.
  std::vector<std::size_t> searched() const;
};

}  // namespace callsign::driver
