#pragma once

#include "search/space.hpp"

namespace callsign::driver {

/// Walks every combination of a space's values, and holds only the current one. The last dimension
/// changes fastest.
class Grid {
 public:
  using Indexes = std::vector<std::uint64_t>;

  /// Every dimension must have a grid size.
  explicit Grid(const Space& space) : space_(space), indexes_(space.dimensions.size()) {}

  /// The number of points, or UINT64_MAX if that overflows or there are too many conditions.
  std::uint64_t size() const;
  /// Empty at the end.
  std::optional<Dict> next();
  /// Returns each parameter's index in its dimension. Empty if they are not on the grid.
  std::optional<Indexes> indexes_of(const Dict& params) const;

 private:
  const Space& space_;
  Indexes indexes_;
  bool has_ended_ = false;
};

}  // namespace callsign::driver
