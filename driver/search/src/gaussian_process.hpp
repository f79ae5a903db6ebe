// Eigen is slow to compile, so only gaussian_process.cpp includes it.
#pragma once

#include <memory>
#include <vector>

namespace callsign::driver {

/// Regression with a Matern 5/2 kernel, a length scale for each input, a constant mean and noise.
class GaussianProcess {
 public:
  using Row = std::vector<double>;

  struct Data {
    /// For an unordered input, two values are at distance 0 if equal, and otherwise at distance 1.
    std::vector<bool> is_ordered;
    std::vector<Row> inputs{};
    /// Scaled to a deviation of about 1.
    std::vector<double> targets{};
    /// Whether a target is taken as exact, whatever the noise.
    std::vector<bool> is_exact{};
  };

  /// Log hyperparameters: each input's length scale, then the signal and noise variances.
  using Settings = std::vector<double>;

  struct Prediction {
    double mean;
    double deviation;
  };

  /// Returns the maximum a posteriori settings, under weak priors.
  static Settings fit(const Data& data);

  GaussianProcess(const Data& data, const Settings& settings);
  ~GaussianProcess();

  /// Predicts the underlying function, without observation noise.
  std::vector<Prediction> predict(const std::vector<Row>& inputs) const;

 private:
  struct Solved;
  std::unique_ptr<Solved> solved_;
};

}  // namespace callsign::driver
