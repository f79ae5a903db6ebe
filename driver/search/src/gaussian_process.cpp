#include "gaussian_process.hpp"

#include <Eigen/Cholesky>

#include <algorithm>
#include <cmath>

namespace callsign::driver {
namespace {

using Eigen::ArrayXd;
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
  const auto count = static_cast<double>(inputs);
  if (setting < inputs) {
    // Distances grow with the number of inputs, so length scales should too.
    return {std::log(0.3 * std::sqrt(count)), 1, -4.5, 4};
  }
  if (setting < 2 * inputs) {
    return {std::log(2 / count), 1.5, -30, 4};
  }
  return setting == 2 * inputs ? Prior{0, 1.5, -6, 6} : Prior{-6, 4, -16, 1};
}

}  // namespace

struct GaussianProcess::Solved {
  Solved(const Data& data, const Settings& settings)
      : is_ordered(data.is_ordered),
        count(std::ssize(data.inputs)),
        width(std::ssize(is_ordered)),
        inputs(count, width),
        scales((-2 * Eigen::Map<const ArrayXd>(settings.data(), width)).exp()),
        own_variances(Eigen::Map<const ArrayXd>(settings.data() + width, width).exp()),
        signal(std::exp(settings[settings.size() - 2])),
        noise(std::exp(settings.back())),
        prior_variance(signal + own_variances.sum()) {
    for (Index at = 0; at < count; ++at) {
      inputs.row(at) =
          Eigen::Map<const VectorXd>(data.inputs[static_cast<std::size_t>(at)].data(), width);
    }
    MatrixXd covariance(count, count);
    for (Index at = 0; at < count; ++at) {
      compare(data.inputs[static_cast<std::size_t>(at)].data(), at,
              covariance.col(at).tail(count - at));
      const double doubt = data.doubts[static_cast<std::size_t>(at)];
      covariance(at, at) += doubt == exact ? 0 : noise + doubt;
    }
    // Add jitter until it factors: nearly coincident points make the matrix almost singular.
    for (double jitter = 1e-10 * prior_variance; jitter < prior_variance; jitter *= 100) {
      covariance.diagonal().array() += jitter;
      if (factor.compute(covariance).info() == Eigen::Success) {
        break;
      }
    }
    MatrixXd sides = MatrixXd::Ones(count, 2);
    std::copy(data.targets.begin(), data.targets.end(), sides.data());
    factor.solveInPlace(sides);
    mean = sides.col(0).sum() / sides.col(1).sum();
    weights = sides.col(0) - mean * sides.col(1);
  }

  bool orders(Index input) const { return is_ordered[static_cast<std::size_t>(input)]; }

  /// Sets `gaps` to the squared distances along one input, to the points from `first` on, and
  /// `likeness` to that input's own kernel there.
  void measure(Index input, double value, Index first) const {
    const auto column = inputs.col(input).tail(count - first).array();
    if (orders(input)) {
      gaps.tail(count - first) = (column - value).square();
      likeness.tail(count - first) = (1 + own_scale * gaps.tail(count - first)).inverse();
    } else {
      gaps.tail(count - first) = (column != value).cast<double>();
      likeness.tail(count - first) = 1 - gaps.tail(count - first);
    }
  }

  /// The covariance of a row with the points from `first` on. It leaves `reach` at their scaled
  /// distances times sqrt(5), and `decay` at the kernel's exponential part.
  void compare(const double* row, Index first, Eigen::Ref<VectorXd> covariance) const {
    const Index size = count - first;
    covariance.setZero();
    reach.tail(size).setZero();
    for (Index input = 0; input < width; ++input) {
      measure(input, row[input], first);
      reach.tail(size) += 5 * scales(input) * gaps.tail(size);
      covariance.array() += own_variances(input) * likeness.tail(size);
    }
    reach.tail(size) = reach.tail(size).sqrt();
    decay.tail(size) = signal * (-reach.tail(size)).exp();
    covariance.array() += decay.tail(size) * (1 + reach.tail(size) * (1 + reach.tail(size) / 3));
  }

  /// The gradient of the log likelihood with respect to each setting.
  ArrayXd gradient(const Data& data) const {
    MatrixXd inverse = MatrixXd::Identity(count, count);
    factor.solveInPlace(inverse);
    ArrayXd sums = ArrayXd::Zero(2 * width + 2);
    VectorXd unused(count);
    for (Index at = 0; at < count; ++at) {
      const Index size = count - at;
      compare(data.inputs[static_cast<std::size_t>(at)].data(), at, unused.tail(size));
      // Each pair is met once, and the diagonal counts half.
      ArrayXd pull = weights(at) * weights.tail(size) - inverse.col(at).tail(size);
      pull(0) /= 2;
      const auto near = reach.tail(size);
      sums(2 * width) += (pull * decay.tail(size) * (1 + near * (1 + near / 3))).sum();
      sums(2 * width + 1) += pull(0) * noise;
      const ArrayXd slope = pull * decay.tail(size) * (1 + near) * 5 / 3;
      for (Index input = 0; input < width; ++input) {
        measure(input, inputs(at, input), at);
        sums(input) += scales(input) * (slope * gaps.tail(size)).sum();
        sums(width + input) += own_variances(input) * (pull * likeness.tail(size)).sum();
      }
    }
    return sums;
  }

  double deviation_from(double explained) const {
    return std::sqrt(std::max(prior_variance - explained, 1e-12 * prior_variance));
  }

  /// One over the squared length scale of each input's own term.
  static constexpr double own_scale = 6;

  std::vector<bool> is_ordered;
  Index count;
  Index width;
  MatrixXd inputs;
  ArrayXd scales;
  ArrayXd own_variances;
  double signal;
  double noise;
  double prior_variance;
  Eigen::LLT<MatrixXd> factor;
  double mean = 0;
  VectorXd weights;
  // Room for the methods above to work in.
  mutable ArrayXd gaps{count};
  mutable ArrayXd likeness{count};
  mutable ArrayXd reach{count};
  mutable ArrayXd decay{count};
};

/// Uses Rprop, which follows only the gradient's signs and so needs no line search.
GaussianProcess::Settings GaussianProcess::fit(const Data& data) {
  constexpr int most_rounds = 20;
  constexpr double settled_stride = 0.05;
  const std::size_t inputs = data.is_ordered.size();
  Settings settings(2 * inputs + 2);
  for (std::size_t at = 0; at < settings.size(); ++at) {
    settings[at] = prior_of(at, inputs).mean;
  }
  std::vector<double> strides(settings.size(), 0.4);
  std::vector<double> last_slopes(settings.size());
  const auto is_moving = [&] { return *std::ranges::max_element(strides) > settled_stride; };
  for (int round = 0; round < most_rounds && is_moving(); ++round) {
    const ArrayXd gradient = Solved(data, settings).gradient(data);
    for (std::size_t at = 0; at < settings.size(); ++at) {
      const Prior prior = prior_of(at, inputs);
      const double slope = gradient(static_cast<Index>(at)) -
                           (settings[at] - prior.mean) / (prior.deviation * prior.deviation);
      const double moved =
          std::clamp(settings[at] + std::copysign(strides[at], slope), prior.least, prior.most);
      const bool has_turned = slope * last_slopes[at] < 0 || moved == settings[at];
      strides[at] = has_turned ? strides[at] / 2 : std::min(strides[at] * 1.2, 1.5);
      settings[at] = has_turned ? settings[at] : moved;
      last_slopes[at] = has_turned ? 0 : slope;
    }
  }
  return settings;
}

GaussianProcess::GaussianProcess(const Data& data, const Settings& settings)
    : solved_(std::make_unique<Solved>(data, settings)) {}

GaussianProcess::GaussianProcess(GaussianProcess&& other) noexcept = default;
GaussianProcess& GaussianProcess::operator=(GaussianProcess&& other) noexcept = default;
GaussianProcess::~GaussianProcess() = default;

std::vector<GaussianProcess::Prediction> GaussianProcess::predict(
    const std::vector<Row>& inputs) const {
  const Solved& model = *solved_;
  std::vector<Prediction> predictions(inputs.size());
  MatrixXd cross(model.count, std::ssize(inputs));
  for (std::size_t at = 0; at < inputs.size(); ++at) {
    model.compare(inputs[at].data(), 0, cross.col(static_cast<Index>(at)));
    predictions[at].mean = model.mean + cross.col(static_cast<Index>(at)).dot(model.weights);
  }
  model.factor.matrixL().solveInPlace(cross);
  for (std::size_t at = 0; at < inputs.size(); ++at) {
    predictions[at].deviation =
        model.deviation_from(cross.col(static_cast<Index>(at)).squaredNorm());
  }
  return predictions;
}

std::vector<GaussianProcess::Prediction> GaussianProcess::slopes_at(const Row& input) const {
  const Solved& model = *solved_;
  MatrixXd cross(model.count, 1);
  model.compare(input.data(), 0, cross.col(0));
  MatrixXd solved = cross;
  model.factor.solveInPlace(solved);
  const double deviation = model.deviation_from(cross.col(0).dot(solved.col(0)));
  const ArrayXd joint = model.decay * (1 + model.reach) * 5 / 3;
  std::vector<Prediction> slopes(input.size());
  for (Index at = 0; at < model.width; ++at) {
    const double value = input[static_cast<std::size_t>(at)];
    if (model.orders(at)) {
      model.measure(at, value, 0);
      const VectorXd slope =
          (model.inputs.col(at).array() - value) *
          (model.scales(at) * joint +
           2 * model.own_scale * model.own_variances(at) * model.likeness.square());
      slopes[static_cast<std::size_t>(at)] = {slope.dot(model.weights),
                                              -slope.dot(solved.col(0)) / deviation};
    }
  }
  return slopes;
}

}  // namespace callsign::driver
