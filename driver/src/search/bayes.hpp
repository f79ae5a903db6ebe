#pragma once

#include "search/gaussian_process.hpp"
#include "search/history.hpp"
#include "search/random.hpp"

namespace callsign::driver {

/// Proposes where a Gaussian process expects the most improvement. A running point counts as if
/// it had given what is expected of it, so that the next goes elsewhere.
class Bayes {
 public:
  explicit Bayes(const Space& space) : space_(space), searched_(space.searched()) {}

  /// Its cost grows as the cube of the points, and it learns little in many dimensions.
  bool suits(const History& history) const;
  /// Some point must have a loss.
  Position propose(const History& history, const IsNew& is_new, Random& random);

 private:
  using Points = std::vector<const Point*>;
  using Merit = std::function<std::vector<double>(const std::vector<Position>&)>;

  GaussianProcess::Row row_of(const Position& position) const;
  GaussianProcess::Data data_of(const Points& ended) const;
  const GaussianProcess::Settings& settings_for(const Points& ended);
  Position near(Position position, double radius, Random& random) const;
  Position maximise(const Merit& merit, const std::vector<Position>& leaders, Random& random) const;

  const Space& space_;
  std::vector<std::size_t> searched_;
  std::size_t fitted_points_ = 0;
  GaussianProcess::Settings settings_;
};

}  // namespace callsign::driver
