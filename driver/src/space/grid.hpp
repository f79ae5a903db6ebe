#pragma once

#include "space/space.hpp"

namespace callsign::driver {

/// Walks every combination of a space's values, and holds only the current one. The last dimension
/// changes fastest.
class Grid {
 public:
  using Indexes = std::vector<std::uint64_t>;

  /// Every dimension must have a grid size.
  explicit Grid(const Space& space) : space_(space), indexes_(space.dimensions.size()) {}

  /// The largest u64 if there are more, or if the conditions are too many to count through.
  std::uint64_t size() const;
  /// Empty at the end.
  std::optional<Dict> next();
  /// The same for equal parameters. Empty if they are not on the grid.
  std::optional<Indexes> indexes_of(const Dict& params) const;

 private:
  const Space& space_;
  Indexes indexes_;
  bool has_ended_ = false;
};

}  // namespace callsign::driver
