// Eigen is slow to compile, so only gaussian_process.cpp includes it.
#pragma once

#include <memory>
#include <vector>

namespace callsign::driver {

/// Regression with a constant mean and noise. Its kernel is a Matern 5/2 one over all inputs, with
/// a length scale for each, plus a term for each input by itself. Those terms carry what is learnt
/// of one input to places where the others differ.
class GaussianProcess {
 public:
  using Row = std::vector<double>;

  struct Data {
    /// For an unordered input, two values are at distance 0 if equal, and otherwise at distance 1.
    std::vector<bool> is_ordered;
    std::vector<Row> inputs{};
    /// Scaled to a deviation of about 1.
    std::vector<double> targets{};
    /// The variance that each target has beyond the noise. `exact` leaves it none at all.
    std::vector<double> doubts{};
  };
  static constexpr double exact = -1;

  /// Log hyperparameters: each input's length scale, each input's own variance, and then the signal
  /// and noise variances.
  using Settings = std::vector<double>;

  struct Prediction {
    double mean;
    double deviation;
  };

  /// Returns the maximum a posteriori settings, under weak priors.
  static Settings fit(const Data& data);

  GaussianProcess(const Data& data, const Settings& settings);
  GaussianProcess(GaussianProcess&& other) noexcept;
  GaussianProcess& operator=(GaussianProcess&& other) noexcept;
  ~GaussianProcess();

  /// Predicts the underlying function, without observation noise.
  std::vector<Prediction> predict(const std::vector<Row>& inputs) const;
  /// The slope of the mean and of the deviation along each input. Both are 0 for an unordered one.
  std::vector<Prediction> slopes_at(const Row& input) const;

 private:
  struct Solved;
  std::unique_ptr<Solved> solved_;
};

}  // namespace callsign::driver
