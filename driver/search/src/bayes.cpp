#include "bayes.hpp"

#include "special_functions.hpp"

#include <numeric>

namespace callsign::driver {
namespace {

constexpr std::size_t most_points = 300;
constexpr std::size_t most_dimensions = 32;
/// Warping is about linear up to this many times (median - best) above the median loss. A smaller
/// value would make the noise look uneven across the space.
constexpr double bend = 4;

std::vector<std::size_t> order_of(const std::vector<double>& numbers) {
  std::vector<std::size_t> order(numbers.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order,
                           [&](std::size_t a, std::size_t b) { return numbers[a] < numbers[b]; });
  return order;
}

/// Losses above the median are compressed, so that a diverged trial doesn't flatten the rest. A
/// pruned point is no better than the best complete one, and a failed one is the worst.
std::vector<double> targets_of(const std::vector<const Point*>& ended) {
  std::vector<double> losses;
  std::optional<double> best;
  for (const Point* point : ended) {
    if (point->state == TrialState::complete) {
      best = std::min(best.value_or(point->loss), point->loss);
    }
  }
  const auto loss_of = [&](const Point* point) {
    return std::clamp(std::max(point->loss, best.value_or(point->loss)), -1e150, 1e150);
  };
  for (const Point* point : ended) {
    if (point->has_loss()) {
      losses.push_back(loss_of(point));
    }
  }
  std::ranges::sort(losses);
  const double median = losses.empty() ? 0 : losses[losses.size() / 2];
  const auto worse = std::upper_bound(losses.begin(), losses.end(), median);
  const double scale = !losses.empty() && losses[0] < median
                           ? median - losses[0]
                           : (worse != losses.end() ? *worse - median : 1);
  const auto warp = [&](double loss) {
    const double excess = std::min((loss - median) / scale, 1e100);
    return excess > 0 ? bend * std::log1p(excess / bend) : excess;
  };
  std::vector<double> targets;
  double square_sum = 0;
  for (const Point* point : ended) {
    targets.push_back(point->has_loss() ? warp(loss_of(point))
                                        : std::max(losses.empty() ? 0 : warp(losses.back()), 1.0));
    square_sum += targets.back() * targets.back();
  }
  for (double& target : targets) {
    target /= std::max(std::sqrt(square_sum / static_cast<double>(targets.size())), 1e-3);
  }
  return targets;
}

/// The logarithm stays informative where the improvement itself is too small for a double.
double log_expected_improvement(const GaussianProcess::Prediction& prediction, double incumbent) {
  const double z = (incumbent - prediction.mean) / prediction.deviation;
  const double log_density = -z * z / 2 - std::log(2 * std::numbers::pi) / 2;
  return std::log(prediction.deviation) + (z > -6
                                               ? std::log(z * normal_cdf(z) + std::exp(log_density))
                                               : log_density - std::log(z * z + 3));
}

}  // namespace

bool Bayes::suits(const History& history) const {
  return history.size() < most_points && searched_.size() <= most_dimensions;
}

GaussianProcess::Row Bayes::row_of(const Position& position) const {
  GaussianProcess::Row row;
  row.reserve(searched_.size());
  for (const std::size_t index : searched_) {
    row.push_back(std::isnan(position[index]) ? 0.5 + 1e-9 : position[index]);
  }
  return row;
}

GaussianProcess::Data Bayes::data_of(const Points& ended) const {
  GaussianProcess::Data data{{}, {}, targets_of(ended), std::vector<bool>(ended.size())};
  for (const std::size_t index : searched_) {
    data.is_ordered.push_back(space_.dimensions[index].distribution.is_ordered());
  }
  for (const Point* point : ended) {
    data.inputs.push_back(row_of(point->position));
  }
  return data;
}

/// Refits the hyperparameters each time the points grow by a tenth. The points used depend only on
/// the history, so a resumed study gets the same fit.
const GaussianProcess::Settings& Bayes::settings_for(const Points& ended) {
  std::size_t count = 1;
  for (std::size_t next = 1; next <= ended.size(); next += std::max<std::size_t>(next / 10, 1)) {
    count = next;
  }
  if (std::exchange(fitted_points_, count) != count) {
    settings_ = GaussianProcess::fit(
        data_of({ended.begin(), ended.begin() + static_cast<std::ptrdiff_t>(count)}));
  }
  return settings_;
}

/// Returns a neighbour, by perturbing one dimension and a random share of the others. One time in
/// four it redraws one dimension instead, to change a listed value or escape a local minimum.
Position Bayes::near(Position position, double radius, Random& random) const {
  const std::size_t chosen = searched_[random.below(searched_.size())];
  const double others_share = random.uniform();
  const bool leaps = random.below(4) == 0;
  for (const std::size_t index : searched_) {
    double& at = position[index];
    if (std::isnan(at) || (leaps && index == chosen)) {
      at = random.uniform();
    } else if (!leaps && (index == chosen || random.uniform() < others_share)) {
      at = std::clamp(at + radius * random.normal(), 0.0, 1.0);
    }
  }
  return space_.snap(std::move(position));
}

/// Hill-climbs from the best of many random starts, with a shrinking step radius.
Position Bayes::maximise(const Acquisition& merit, const std::vector<Position>& leaders,
                         Random& random) const {
  constexpr std::size_t starts_of_each_kind = 256;
  constexpr std::size_t climbers = 4;
  constexpr std::size_t tries = 16;
  constexpr int rounds = 20;
  std::vector<Position> starts;
  for (std::size_t start = 0; start < starts_of_each_kind; ++start) {
    starts.push_back(space_.snap(random_position(space_, random)));
    const double radius = 0.3 * std::pow(0.01, random.uniform());
    starts.push_back(near(leaders[start % leaders.size()], radius, random));
  }
  const std::vector<double> start_merits = merit(starts);
  const std::vector<std::size_t> order = order_of(start_merits);
  std::pair<double, Position> best;
  for (std::size_t climber = 0; climber < climbers; ++climber) {
    const std::size_t start = order[order.size() - 1 - climber];
    std::pair<double, Position> here(start_merits[start], starts[start]);
    double radius = 0.08;
    for (int round = 0; round < rounds; ++round) {
      std::vector<Position> steps(tries);
      std::generate(steps.begin(), steps.end(), [&] { return near(here.second, radius, random); });
      const std::vector<double> merits = merit(steps);
      const std::size_t top = order_of(merits).back();
      if (merits[top] > here.first) {
        here = {merits[top], std::move(steps[top])};
      } else {
        radius *= 0.4;
      }
    }
    if (climber == 0 || here.first > best.first) {
      best = std::move(here);
    }
  }
  return best.second;
}

Position Bayes::propose(const History& history, const IsNew& is_new, Random& random) {
  Points ended;
  std::vector<GaussianProcess::Row> running;
  for (const Point& point : history) {
    if (!point.position.empty()) {
      point.has_ended() ? ended.push_back(&point) : running.push_back(row_of(point.position));
    }
  }
  const GaussianProcess::Settings& settings = settings_for(ended);
  GaussianProcess::Data data = data_of(ended);
  std::optional<GaussianProcess> model(std::in_place, data, settings);

  // Rank by predicted mean, since with noise the best observed target is partly luck.
  std::vector<double> means;
  for (const GaussianProcess::Prediction& prediction : model->predict(data.inputs)) {
    means.push_back(prediction.mean);
  }
  const std::vector<std::size_t> order = order_of(means);
  const double incumbent = means[order[0]];
  std::vector<Position> leaders;
  for (std::size_t rank = 0; rank < std::min<std::size_t>(order.size(), 5); ++rank) {
    leaders.push_back(ended[order[rank]]->position);
  }
  if (!running.empty()) {
    for (const GaussianProcess::Prediction& prediction : model->predict(running)) {
      data.targets.push_back(std::max(prediction.mean, incumbent));
      data.is_exact.push_back(true);
    }
    data.inputs.insert(data.inputs.end(), running.begin(), running.end());
    model.emplace(data, settings);
  }
  const Acquisition merit = [&](const std::vector<Position>& positions) {
    std::vector<GaussianProcess::Row> rows(positions.size());
    std::transform(positions.begin(), positions.end(), rows.begin(),
                   [this](const Position& position) { return row_of(position); });
    std::vector<double> merits;
    for (const GaussianProcess::Prediction& prediction : model->predict(rows)) {
      const double gain = log_expected_improvement(prediction, incumbent);
      merits.push_back(is_new(positions[merits.size()]) && !std::isnan(gain) ? gain : -HUGE_VAL);
    }
    return merits;
  };
  return maximise(merit, leaders, random);
}

}  // namespace callsign::driver
