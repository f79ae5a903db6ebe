#pragma once

#include "gaussian_process.hpp"
#include "search/pareto.hpp"

namespace callsign::driver {

/// How much a trial at some place is expected to gain, as a logarithm. For one metric that is its
/// expected improvement, and for two, that of the front's hypervolume. Either is weighed by the
/// chance of keeping each bound.
class Acquisition {
 public:
  using Row = GaussianProcess::Row;

  /// `models` has one for each of the one or two `metrics`, and then one for each bound. `reached`
  /// has the losses of the points that keep the bounds. With none, only the bounds count.
  Acquisition(std::vector<GaussianProcess> models, std::size_t metrics,
              const std::vector<Losses>& reached);

  std::vector<double> at(const std::vector<Row>& rows) const;
  std::vector<double> gradient_at(const Row& row) const;

 private:
  using Predictions = std::vector<GaussianProcess::Prediction>;

  /// Takes a prediction from each model.
  double merit_of(const Predictions& predictions) const;
  double hypervolume_gain(const Predictions& predictions) const;

  std::vector<GaussianProcess> models_;
  std::size_t metrics_;
  /// In order of the first loss.
  std::vector<Losses> front_;
  /// For two metrics: the corner from which the hypervolume is measured.
  Losses reference_;
};

}  // namespace callsign::driver
