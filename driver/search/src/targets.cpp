#include "targets.hpp"

#include "outcomes.hpp"

#include <cmath>

namespace callsign::driver {
namespace {

std::vector<double> sorted_known(std::vector<double> numbers) {
  std::erase_if(numbers, [](double number) { return std::isnan(number); });
  std::ranges::sort(numbers);
  return numbers;
}

Targets standardised(Targets targets, bool centres) {
  const std::vector<double> known = sorted_known(targets);
  const auto count = static_cast<double>(known.size());
  double mean = 0;
  double variance = 0;
  for (const double target : known) {
    mean += target / count;
  }
  for (const double target : known) {
    variance += (target - mean) * (target - mean) / count;
  }
  for (double& target : targets) {
    target = (target - (centres ? mean : 0)) / std::max(std::sqrt(variance), 1e-3);
  }
  return targets;
}

}  // namespace

Targets targets_of_metric(const Points& ended, std::size_t metric) {
  Targets targets = final_losses(ended, metric);
  const std::vector<double> known = sorted_known(targets);
  const double best = known.empty() ? 0 : known[0];
  const double median = known.empty() ? best : known[known.size() / 2];
  const auto worse = std::upper_bound(known.begin(), known.end(), median);
  const double scale = best < median ? median - best : (worse != known.end() ? *worse - median : 1);
  const auto warp = [&](double loss) { return std::log1p(std::min((loss - best) / scale, 1e100)); };
  const double worst = std::max(warp(known.empty() ? best : known.back()), warp(best + 2 * scale));
  for (std::size_t at = 0; at < targets.size(); ++at) {
    targets[at] = ended[at]->has_loss() ? warp(targets[at]) : worst;
  }
  return standardised(std::move(targets), true);
}

Targets targets_of_bound(const Points& ended, std::size_t bound) {
  Targets targets;
  std::vector<double> sizes;
  for (const Point* point : ended) {
    targets.push_back(bound < point->excesses.size() ? point->excesses[bound] : NAN);
    sizes.push_back(std::abs(targets.back()));
  }
  sizes = sorted_known(std::move(sizes));
  const double usual = sizes.empty() || sizes[sizes.size() / 2] == 0 ? 1 : sizes[sizes.size() / 2];
  for (double& target : targets) {
    // A value that is just at its bound is within it.
    target = std::asinh(std::clamp(target / usual, -1e100, 1e100)) + (target <= 0 ? -0.05 : 0.05);
  }
  return standardised(std::move(targets), false);
}

Targets scalarised(const std::vector<Targets>& metrics, const std::vector<double>& weights) {
  // A little of the sum tells apart points that tie in their greatest distance.
  constexpr double share_of_sum = 0.05;
  Targets greatest(metrics[0].size());
  Targets sums(greatest.size());
  for (std::size_t metric = 0; metric < metrics.size(); ++metric) {
    const std::vector<double> known = sorted_known(metrics[metric]);
    for (std::size_t at = 0; at < greatest.size() && !known.empty(); ++at) {
      const double distance = weights[metric] * (metrics[metric][at] - known[0]);
      greatest[at] = std::max(greatest[at], distance);
      sums[at] += distance;
    }
  }
  for (std::size_t at = 0; at < greatest.size(); ++at) {
    greatest[at] += share_of_sum * sums[at];
  }
  return standardised(std::move(greatest), true);
}

}  // namespace callsign::driver
