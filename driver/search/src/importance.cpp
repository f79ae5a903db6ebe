#include "search/importance.hpp"

#include "search/random.hpp"

#include <numeric>
#include <span>

namespace callsign::driver {
namespace {

constexpr std::size_t least_points = 4;
constexpr std::size_t points_per_tree = 1000;
constexpr int trees = 64;
constexpr int most_depth = 6;
constexpr int cuts_tried = 3;

struct Sample {
  const Position* position;
  double rank;
};

struct Cut {
  std::size_t dimension = 0;
  bool is_ordered = true;
  double pivot = 0;

  bool takes(const Sample& sample) const {
    const double at = (*sample.position)[dimension];
    return is_ordered ? at <= pivot : at == pivot;
  }

  /// The reduction in squared error from this cut.
  double gain(std::span<const Sample> samples) const {
    double sums[2] = {0, 0};
    double counts[2] = {0, 0};
    for (const Sample& sample : samples) {
      const int side = takes(sample) ? 1 : 0;
      sums[side] += sample.rank;
      ++counts[side];
    }
    if (counts[0] == 0 || counts[1] == 0) {
      return 0;
    }
    const double gap = sums[0] / counts[0] - sums[1] / counts[1];
    return gap * gap * counts[0] * counts[1] / (counts[0] + counts[1]);
  }
};

void grow(std::span<Sample> samples, std::vector<Cut>& cuts, int depth, Random& random,
          std::vector<double>& gains) {
  Cut best;
  double best_gain = 0;
  for (int turn = 0; turn < cuts_tried && depth < most_depth && samples.size() >= least_points;
       ++turn) {
    for (Cut& cut : cuts) {
      cut.pivot = (*samples[random.below(samples.size())].position)[cut.dimension];
      if (const double gain = cut.gain(samples); gain > best_gain) {
        best = cut;
        best_gain = gain;
      }
    }
  }
  if (best_gain > 0) {
    gains[best.dimension] += best_gain;
    const auto middle = std::partition(samples.begin(), samples.end(),
                                       [&](const Sample& sample) { return best.takes(sample); });
    grow({samples.begin(), middle}, cuts, depth + 1, random, gains);
    grow({middle, samples.end()}, cuts, depth + 1, random, gains);
  }
}

}  // namespace

std::vector<double> importances(const Space& space, const History& history) {
  std::vector<Sample> samples;
  std::vector<double> losses;
  for (const Point& point : history) {
    if (point.state == TrialState::complete && !point.position.empty()) {
      samples.push_back({&point.position, point.loss()});
      losses.push_back(point.loss());
    }
  }
  if (samples.size() < least_points) {
    return {};
  }
  std::ranges::sort(losses);
  for (Sample& sample : samples) {
    sample.rank = static_cast<double>(std::lower_bound(losses.begin(), losses.end(), sample.rank) -
                                      losses.begin());
  }
  std::vector<Cut> cuts;
  for (const std::size_t index : space.searched()) {
    cuts.push_back({index, space.dimensions[index].distribution.is_ordered()});
  }
  Random random(0, 0);
  std::vector<double> gains(space.dimensions.size());
  for (int tree = 0; tree < trees; ++tree) {
    std::vector<Sample> drawn(std::min(samples.size(), points_per_tree));
    std::generate(drawn.begin(), drawn.end(),
                  [&] { return samples[random.below(samples.size())]; });
    grow(drawn, cuts, 0, random, gains);
  }
  const double total = std::reduce(gains.begin(), gains.end());
  for (double& gain : gains) {
    gain = total > 0 ? gain / total : 0;
  }
  return gains;
}

}  // namespace callsign::driver
