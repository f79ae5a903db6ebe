#include "gaussian_process.hpp"

#include <Eigen/Cholesky>

#include <algorithm>
#include <cmath>

namespace callsign::driver {
namespace {

using Eigen::Index;
using Eigen::MatrixXd;
using Eigen::VectorXd;

/// A normal prior, and bounds, for one of the settings.
struct Prior {
  double mean;
  double deviation;
  double least;
  double most;
};

Prior prior_of(std::size_t setting, std::size_t inputs) {
  if (setting < inputs) {
    // Distances grow with the number of inputs, so length scales should too.
    return {std::log(0.3 * std::sqrt(static_cast<double>(inputs))), 1, -4.5, 4};
  }
  return setting == inputs ? Prior{0, 1.5, -4, 6} : Prior{-6, 4, -16, 1};
}

double squared_gap(bool is_ordered, double a, double b) {
  return is_ordered ? (a - b) * (a - b) : (a != b ? 1 : 0);
}

}  // namespace

struct GaussianProcess::Solved {
  Solved(const Data& given, const Settings& settings)
      : data(given),
        signal(std::exp(settings[given.is_ordered.size()])),
        noise(std::exp(settings.back())),
        count(std::ssize(given.inputs)),
        covariance(count, count),
        slopes(count, count) {
    for (std::size_t input = 0; input < data.is_ordered.size(); ++input) {
      scales.push_back(std::exp(-2 * settings[input]));
    }
    for (Index a = 0; a < count; ++a) {
      for (Index b = 0; b <= a; ++b) {
        const double reach = distance(row(a), row(b));
        const double decay = signal * std::exp(-reach);
        covariance(a, b) = covariance(b, a) = decay * (1 + reach + reach * reach / 3);
        slopes(b, a) = decay * (1 + reach) * 5 / 3;
      }
    }
    // Add jitter until it factors: nearly coincident points make the matrix almost singular.
    for (double jitter = 1e-10 * signal; jitter < signal; jitter *= 100) {
      MatrixXd noisy = covariance;
      for (Index at = 0; at < count; ++at) {
        noisy(at, at) += jitter + (data.is_exact[static_cast<std::size_t>(at)] ? 0 : noise);
      }
      if (factor.compute(noisy).info() == Eigen::Success) {
        break;
      }
    }
    MatrixXd sides = MatrixXd::Ones(count, 2);
    std::copy(data.targets.begin(), data.targets.end(), sides.data());
    factor.solveInPlace(sides);
    mean = sides.col(0).sum() / sides.col(1).sum();
    weights = sides.col(0) - mean * sides.col(1);
  }

  const Row& row(Index at) const { return data.inputs[static_cast<std::size_t>(at)]; }

  /// The scaled distance times sqrt(5), as the Matern 5/2 kernel needs it.
  double distance(const Row& a, const Row& b) const {
    double sum = 0;
    for (std::size_t input = 0; input < scales.size(); ++input) {
      sum += scales[input] * squared_gap(data.is_ordered[input], a[input], b[input]);
    }
    return std::sqrt(5 * sum);
  }

  /// The gradient of the log likelihood with respect to each setting.
  std::vector<double> gradient() const {
    MatrixXd inverse = MatrixXd::Identity(count, count);
    factor.solveInPlace(inverse);
    const std::size_t inputs = scales.size();
    std::vector<double> sums(inputs + 2);
    for (Index a = 0; a < count; ++a) {
      const double own = (weights(a) * weights(a) - inverse(a, a)) / 2;
      sums[inputs] += own * signal;
      sums[inputs + 1] += own * noise;
      for (Index b = 0; b < a; ++b) {
        const double pull = weights(a) * weights(b) - inverse(b, a);
        sums[inputs] += pull * covariance(b, a);
        for (std::size_t input = 0; input < inputs; ++input) {
          sums[input] += pull * slopes(b, a) * scales[input] *
                         squared_gap(data.is_ordered[input], row(a)[input], row(b)[input]);
        }
      }
    }
    return sums;
  }

  Data data;
  double signal;
  double noise;
  Index count;
  std::vector<double> scales;
  MatrixXd covariance;
  MatrixXd slopes;
  Eigen::LLT<MatrixXd> factor;
  double mean = 0;
  VectorXd weights;
};

/// Uses Rprop, which follows only the gradient's signs and so needs no line search.
GaussianProcess::Settings GaussianProcess::fit(const Data& data) {
  constexpr int most_rounds = 50;
  constexpr double settled_stride = 0.03;
  const std::size_t inputs = data.is_ordered.size();
  Settings settings(inputs + 2);
  for (std::size_t at = 0; at < settings.size(); ++at) {
    settings[at] = prior_of(at, inputs).mean;
  }
  std::vector<double> strides(settings.size(), 0.3);
  std::vector<double> last_slopes(settings.size());
  const auto is_moving = [&] { return *std::ranges::max_element(strides) > settled_stride; };
  for (int round = 0; round < most_rounds && is_moving(); ++round) {
    const std::vector<double> gradient = Solved(data, settings).gradient();
    for (std::size_t at = 0; at < settings.size(); ++at) {
      const Prior prior = prior_of(at, inputs);
      const double slope =
          gradient[at] - (settings[at] - prior.mean) / (prior.deviation * prior.deviation);
      const double moved =
          std::clamp(settings[at] + std::copysign(strides[at], slope), prior.least, prior.most);
      const bool has_turned = slope * last_slopes[at] < 0 || moved == settings[at];
      strides[at] = has_turned ? strides[at] / 2 : std::min(strides[at] * 1.2, 1.0);
      settings[at] = has_turned ? settings[at] : moved;
      last_slopes[at] = has_turned ? 0 : slope;
    }
  }
  return settings;
}

GaussianProcess::GaussianProcess(const Data& data, const Settings& settings)
    : solved_(std::make_unique<Solved>(data, settings)) {}

GaussianProcess::~GaussianProcess() = default;

std::vector<GaussianProcess::Prediction> GaussianProcess::predict(
    const std::vector<Row>& inputs) const {
  const Solved& model = *solved_;
  std::vector<Prediction> predictions(inputs.size(), {model.mean, 0});
  MatrixXd cross(model.count, std::ssize(inputs));
  for (std::size_t at = 0; at < inputs.size(); ++at) {
    for (Index known = 0; known < model.count; ++known) {
      const double reach = model.distance(inputs[at], model.row(known));
      const double shared = model.signal * std::exp(-reach) * (1 + reach + reach * reach / 3);
      cross(known, static_cast<Index>(at)) = shared;
      predictions[at].mean += shared * model.weights(known);
    }
  }
  model.factor.matrixL().solveInPlace(cross);
  for (std::size_t at = 0; at < inputs.size(); ++at) {
    const double variance = model.signal - cross.col(static_cast<Index>(at)).squaredNorm();
    predictions[at].deviation = std::sqrt(std::max(variance, 1e-12 * model.signal));
  }
  return predictions;
}

}  // namespace callsign::driver
