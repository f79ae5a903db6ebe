#include "tpe.hpp"

#include "outcomes.hpp"
#include "special_functions.hpp"

#include <numeric>

namespace callsign::driver {
namespace {

constexpr double good_share = 0.15;
constexpr std::size_t most_good = 25;
/// Beyond this many bad points, a random sample is used, so that a proposal's cost stays flat.
constexpr std::size_t most_bad = 256;
constexpr int candidates = 24;
constexpr double least_width = 0.1;

/// A mixture of the prior and a product kernel at each point.
class Parzen {
 public:
  /// `weights` has a weight for each point, followed by the prior's weight.
  Parzen(const Space& space, const Points& points, std::vector<double> weights)
      : space_(space),
        searched_(space.searched()),
        weights_(std::move(weights)),
        kernels_(points.size() * searched_.size()) {
    const double total = std::reduce(weights_.begin(), weights_.end());
    for (double& weight : weights_) {
      weight /= total;
    }
    for (std::size_t column = 0; column < searched_.size(); ++column) {
      fit(points, column);
    }
  }

  Position draw(Random& random) const {
    std::size_t row = 0;
    for (double left = random.uniform();
         row + 1 < weights_.size() && (left -= weights_[row]) > 0;) {
      ++row;
    }
    Position position(space_.dimensions.size(), 0.5);
    for (std::size_t column = 0; column < searched_.size(); ++column) {
      const Kernel kernel =
          row + 1 < weights_.size() ? kernels_[row * searched_.size() + column] : Kernel();
      double drawn = random.uniform();
      if (kernel.width > 0) {
        do {
          drawn = kernel.middle + kernel.width * random.normal();
        } while (drawn < 0 || drawn > 1);
      } else if (random.uniform() < kernel.keep_probability) {
        drawn = kernel.middle;
      }
      position[searched_[column]] = drawn;
    }
    return space_.snap(std::move(position));
  }

  double log_density(const Position& position) const {
    std::vector<double> terms(weights_.size());
    for (std::size_t row = 0; row + 1 < weights_.size(); ++row) {
      for (std::size_t column = 0; column < searched_.size(); ++column) {
        const Kernel& kernel = kernels_[row * searched_.size() + column];
        const double offset = position[searched_[column]] - kernel.middle;
        if (kernel.width > 0 && !std::isnan(offset)) {
          terms[row] += kernel.log_peak - offset * offset / (2 * kernel.width * kernel.width);
        } else if (!std::isnan(offset)) {
          terms[row] += offset == 0 ? kernel.log_peak : kernel.log_elsewhere;
        }
      }
    }
    const double greatest = *std::ranges::max_element(terms);
    double sum = 0;
    for (std::size_t row = 0; row < terms.size(); ++row) {
      sum += weights_[row] * std::exp(terms[row] - greatest);
    }
    return greatest + std::log(sum);
  }

 private:
  /// A truncated normal if `width` > 0. Otherwise one listed value mixed with the prior, or just
  /// the prior if `middle` is NaN. Densities are relative to the prior's.
  struct Kernel {
    double middle = NAN;
    double width = 0;
    double keep_probability = 0;
    double log_peak = 0;
    double log_elsewhere = 0;
  };

  void fit(const Points& points, std::size_t column) {
    const Distribution& distribution = space_.dimensions[searched_[column]].distribution;
    std::vector<std::pair<double, std::size_t>> sorted;
    for (std::size_t row = 0; row < points.size(); ++row) {
      if (const double middle = points[row]->position[searched_[column]]; !std::isnan(middle)) {
        sorted.emplace_back(middle, row);
      }
    }
    std::ranges::sort(sorted);
    const auto count = static_cast<double>(sorted.size());
    const auto values = static_cast<double>(distribution.grid_size());
    // A discrete value must have some chance of giving way to its neighbour.
    const double least =
        std::max({least_width, 1 / ((count + 1) * (count + 1)), values > 0 ? 0.4 / values : 0});
    for (std::size_t at = 0; at < sorted.size(); ++at) {
      const auto [middle, row] = sorted[at];
      Kernel& kernel = kernels_[row * searched_.size() + column];
      kernel.middle = middle;
      if (distribution.family == Distribution::Family::listed) {
        kernel.keep_probability = std::min(count / (count + values), 0.85);
        kernel.log_elsewhere = std::log(1 - kernel.keep_probability);
        kernel.log_peak = std::log(1 - kernel.keep_probability + kernel.keep_probability * values);
        continue;
      }
      // The bandwidth is the distance to the farther of the two neighbouring points.
      kernel.width = std::max({least, at > 0 ? middle - sorted[at - 1].first : 0,
                               at + 1 < sorted.size() ? sorted[at + 1].first - middle : 0});
      const double inside =
          normal_cdf((1 - middle) / kernel.width) - normal_cdf(-middle / kernel.width);
      kernel.log_peak = -std::log(kernel.width * std::sqrt(2 * std::numbers::pi) * inside);
    }
  }

  const Space& space_;
  std::vector<std::size_t> searched_;
  std::vector<double> weights_;
  std::vector<Kernel> kernels_;
};

}  // namespace

Position propose_by_tpe(const Space& space, const History& history, const IsNew& is_new,
                        Random& random) {
  Points ended;
  Points bad;
  for (const Point& point : history) {
    if (!point.position.empty()) {
      (point.has_ended() ? ended : bad).push_back(&point);
    }
  }
  const auto wanted =
      static_cast<std::ptrdiff_t>(std::ceil(good_share * static_cast<double>(ended.size())));
  const auto scored =
      std::ranges::count_if(ended, [](const Point* point) { return point->has_loss(); });
  const auto first_bad = ended.begin() + std::min({wanted, scored, std::ptrdiff_t{most_good}});
  put_best_first(ended, static_cast<std::size_t>(first_bad - ended.begin()));
  const Points good(ended.begin(), first_bad);

  std::vector<double> bad_weights(bad.size(), 1);
  const auto others = static_cast<std::size_t>(ended.end() - first_bad);
  for (std::size_t taken = 0; taken < std::min(others, most_bad); ++taken) {
    bad.push_back(ended[good.size() + (others > most_bad ? random.below(others) : taken)]);
  }
  bad_weights.resize(bad.size() + 1, 1);
  // Weight the good points by rank, since the metric's scale means nothing here.
  std::vector<double> good_weights(good.size());
  std::iota(good_weights.rbegin(), good_weights.rend(), 1);
  good_weights.push_back(static_cast<double>(good.size() + 1) / 2);

  const Parzen near_good(space, good, std::move(good_weights));
  const Parzen near_bad(space, bad, std::move(bad_weights));
  Position best;
  std::pair<bool, double> best_merit;
  for (int candidate = 0; candidate < candidates; ++candidate) {
    Position position = near_good.draw(random);
    const std::pair merit(is_new(position),
                          near_good.log_density(position) - near_bad.log_density(position));
    if (best.empty() || merit > best_merit) {
      best = std::move(position);
      best_merit = merit;
    }
  }
  return best;
}

}  // namespace callsign::driver
