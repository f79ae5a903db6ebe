#pragma once

#include "space/distribution.hpp"

#include <functional>

namespace callsign::driver {

/// A position in each dimension of a space, or NaN where its conditions don't hold.
using Position = std::vector<double>;

struct Dimension {
  /// It holds while an earlier dimension has one of these values.
  struct Condition {
    std::size_t parent;
    List values;

    bool admits(const Value& value) const;
  };

  std::vector<std::string> path;  ///< Several names for a nested parameter.
  int line = 0;
  Distribution distribution{};
  std::vector<Condition> conditions{};
  /// As the file has it.
  Value settings{};

  /// Its path, with dots between.
  std::string name() const;
  /// Null if it is absent.
  const Value* find_in(const Dict& params) const;
};

/// A sweep's parameters.
struct Space {
  std::vector<Dimension> dimensions;

  /// Asks for a value of each dimension whose conditions hold, in order.
  Dict build(const std::function<Value(std::size_t dimension)>& choose) const;
  Dict at(const Position& position) const;
  /// Empty if these are not of this space.
  std::optional<Position> position_of(const Dict& params) const;
  /// The position of `at(position)`.
  Position snap(Position position) const;
  /// The dimensions that have more than one value.
  std::vector<std::size_t> searched() const;
};

}  // namespace callsign::driver
