#pragma once

#include "gaussian_process.hpp"
#include "search/history.hpp"
#include "search/random.hpp"

namespace callsign::driver {

/// Proposes the point of highest expected improvement under a Gaussian process. A running point is
/// treated as if it had returned its predicted value, so that the next proposal goes elsewhere.
class Bayes {
 public:
  explicit Bayes(const Space& space) : space_(space), searched_(space.searched()) {}

  /// False with many points or dimensions: the cost is cubic, and the model learns little.
  bool suits(const History& history) const;
  /// At least one point must have a loss.
  Position propose(const History& history, const IsNew& is_new, Random& random);

 private:
  using Points = std::vector<const Point*>;
  using Acquisition = std::function<std::vector<double>(const std::vector<Position>&)>;

  GaussianProcess::Row row_of(const Position& position) const;
  GaussianProcess::Data data_of(const Points& ended) const;
  const GaussianProcess::Settings& settings_for(const Points& ended);
  Position near(Position position, double radius, Random& random) const;
  Position maximise(const Acquisition& merit, const std::vector<Position>& leaders,
                    Random& random) const;

  const Space& space_;
  std::vector<std::size_t> searched_;
  std::size_t fitted_points_ = 0;
  GaussianProcess::Settings settings_;
};

}  // namespace callsign::driver
