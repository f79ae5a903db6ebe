#include "acquisition.hpp"

#include "special_functions.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace callsign::driver {
namespace {

using Prediction = GaussianProcess::Prediction;

/// A fitted model is too sure of itself on noisy problems, so its deviation is scaled by this.
constexpr double exploration = 1.3;
/// Below this many deviations, the tail's asymptote is used, since a double can't hold the tail.
constexpr double far_tail = -6;

double log_density(double z) { return -z * z / 2 - std::log(2 * std::numbers::pi) / 2; }

double log_expected_improvement(const Prediction& prediction, double incumbent) {
  const double z = (incumbent - prediction.mean) / prediction.deviation;
  return std::log(prediction.deviation) +
         (z > far_tail ? std::log(z * normal_cdf(z) + std::exp(log_density(z)))
                       : log_density(z) - std::log(z * z + 3));
}

double log_chance_below_zero(const Prediction& prediction) {
  const double z = -prediction.mean / prediction.deviation;
  return z > far_tail ? std::log(normal_cdf(z)) : log_density(z) - std::log(-z);
}

}  // namespace

Acquisition::Acquisition(std::vector<GaussianProcess> models, std::size_t metrics,
                         const std::vector<Losses>& reached)
    : models_(std::move(models)), metrics_(metrics) {
  for (const std::size_t member : pareto_front(reached)) {
    front_.push_back(reached[member]);
  }
  if (metrics == 2 && !front_.empty()) {
    // Targets have a deviation of 1, so this leaves the front room to grow at both ends.
    constexpr double margin = 0.5;
    reference_ = {front_.back()[0] + margin, front_[0][1] + margin};
  }
}

/// The space that the front doesn't dominate is a row of strips. In each, the two losses' gains are
/// independent.
double Acquisition::hypervolume_gain(const Predictions& predictions) const {
  std::vector<double> terms;
  double before = -HUGE_VAL;
  for (std::size_t strip = 0; strip <= front_.size(); ++strip) {
    const double right = strip < front_.size() ? front_[strip][0] : reference_[0];
    const double top = strip > 0 ? front_[strip - 1][1] : reference_[1];
    const double so_far = log_expected_improvement(predictions[0], right);
    if (so_far > before) {
      terms.push_back(so_far + std::log1p(-std::exp(before - so_far)) +
                      log_expected_improvement(predictions[1], top));
      before = so_far;
    }
  }
  const double greatest = terms.empty() ? -HUGE_VAL : *std::ranges::max_element(terms);
  double sum = 0;
  for (const double term : terms) {
    sum += std::exp(term - greatest);
  }
  return greatest + std::log(sum);
}

double Acquisition::merit_of(const Predictions& predictions) const {
  double merit = 0;
  if (!front_.empty()) {
    Prediction first = predictions[0];
    first.deviation *= exploration;
    merit = metrics_ == 1 ? log_expected_improvement(first, front_[0][0])
                          : hypervolume_gain(predictions);
  }
  for (std::size_t bound = metrics_; bound < predictions.size(); ++bound) {
    merit += log_chance_below_zero(predictions[bound]);
  }
  return std::isnan(merit) ? -HUGE_VAL : merit;
}

std::vector<double> Acquisition::at(const std::vector<Row>& rows) const {
  std::vector<Predictions> by_model;
  by_model.reserve(models_.size());
  for (const GaussianProcess& model : models_) {
    by_model.push_back(model.predict(rows));
  }
  std::vector<double> merits(rows.size());
  Predictions predictions(models_.size());
  for (std::size_t row = 0; row < rows.size(); ++row) {
    std::ranges::transform(by_model, predictions.begin(),
                           [&](const Predictions& all) { return all[row]; });
    merits[row] = merit_of(predictions);
  }
  return merits;
}

std::vector<double> Acquisition::gradient_at(const Row& row) const {
  Predictions predictions;
  predictions.reserve(models_.size());
  for (const GaussianProcess& model : models_) {
    predictions.push_back(model.predict({row})[0]);
  }
  const double merit = merit_of(predictions);
  std::vector<double> gradient(row.size());
  for (std::size_t model = 0; model < models_.size(); ++model) {
    const std::vector<Prediction> slopes = models_[model].slopes_at(row);
    for (double Prediction::*part : {&Prediction::mean, &Prediction::deviation}) {
      const double nudge = 1e-4 * predictions[model].deviation;
      Predictions nudged = predictions;
      nudged[model].*part += nudge;
      const double sensitivity = (merit_of(nudged) - merit) / nudge;
      for (std::size_t input = 0; input < row.size() && std::isfinite(sensitivity); ++input) {
        gradient[input] += sensitivity * slopes[input].*part;
      }
    }
  }
  return gradient;
}

}  // namespace callsign::driver
