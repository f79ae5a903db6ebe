// Eigen is slow to compile, so only gaussian_process.cpp includes it.
#pragma once

#include <memory>
#include <vector>

namespace callsign::driver {

/// Regression with a Matern 5/2 kernel, a length for each input, a constant mean and noise.
class GaussianProcess {
 public:
  using Row = std::vector<double>;

  struct Data {
    /// An input that is not ordered is either equal to another or one unit from it.
    std::vector<bool> is_ordered;
    std::vector<Row> inputs{};
    /// Scaled to a deviation of about 1.
    std::vector<double> targets{};
    /// Whether a target is taken as exact, whatever the noise.
    std::vector<bool> is_exact{};
  };

  /// The logarithms of each input's length, of the signal's variance and of the noise's.
  using Settings = std::vector<double>;

  struct Prediction {
    double mean;
    double deviation;
  };

  /// The likeliest, given weak priors.
  static Settings fit(const Data& data);

  GaussianProcess(const Data& data, const Settings& settings);
  ~GaussianProcess();

  /// Of the function, without its noise.
  std::vector<Prediction> predict(const std::vector<Row>& inputs) const;

 private:
  struct Solved;
  std::unique_ptr<Solved> solved_;
};

}  // namespace callsign::driver
