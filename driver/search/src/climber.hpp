#pragma once

#include "acquisition.hpp"
#include "search/history.hpp"
#include "search/random.hpp"

namespace callsign::driver {

/// A position's searched dimensions, as a model takes them.
GaussianProcess::Row row_of(const Position& position, const std::vector<std::size_t>& searched);

/// Searches a space for the new point of highest acquisition.
class Climber {
 public:
  Climber(const Space& space, const Acquisition& acquisition, const IsNew& is_new, Random& random)
      : space_(space),
        searched_(space.searched()),
        acquisition_(acquisition),
        is_new_(is_new),
        random_(random) {}

  /// Climbs from the best of many starts, some at random and some near the `leaders`.
  Position maximise(const std::vector<Position>& leaders);

 private:
  using Place = std::pair<double, Position>;

  std::vector<double> merits_of(const std::vector<Position>& positions) const;
  Position near(Position position, double radius);
  void add_uphill_steps(const Position& from, double radius, std::vector<Position>& steps) const;
  Place climb(Place here);

  const Space& space_;
  std::vector<std::size_t> searched_;
  const Acquisition& acquisition_;
  const IsNew& is_new_;
  Random& random_;
};

}  // namespace callsign::driver
