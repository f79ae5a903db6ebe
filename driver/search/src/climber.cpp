#include "climber.hpp"

#include "outcomes.hpp"

namespace callsign::driver {

GaussianProcess::Row row_of(const Position& position, const std::vector<std::size_t>& searched) {
  GaussianProcess::Row row;
  row.reserve(searched.size());
  for (const std::size_t index : searched) {
    // An absent value lies in the middle of a scale, and is a choice of its own in a list.
    row.push_back(std::isnan(position[index]) ? 0.5 + 1e-9 : position[index]);
  }
  return row;
}

std::vector<double> Climber::merits_of(const std::vector<Position>& positions) const {
  std::vector<GaussianProcess::Row> rows(positions.size());
  std::ranges::transform(positions, rows.begin(),
                         [this](const Position& position) { return row_of(position, searched_); });
  std::vector<double> merits = acquisition_.at(rows);
  for (std::size_t at = 0; at < merits.size(); ++at) {
    merits[at] = is_new_(positions[at]) ? merits[at] : -HUGE_VAL;
  }
  return merits;
}

/// Returns a neighbour, by perturbing one dimension and a random share of the others. Now and then
/// it redraws one dimension instead, to change a listed value or escape a local minimum.
Position Climber::near(Position position, double radius) {
  const std::size_t chosen = searched_[random_.below(searched_.size())];
  const double others_share = random_.uniform();
  const bool leaps = random_.uniform() < 0.5;
  for (const std::size_t index : searched_) {
    double& at = position[index];
    if (std::isnan(at) || (leaps && index == chosen)) {
      at = random_.uniform();
    } else if (!leaps && (index == chosen || random_.uniform() < others_share)) {
      at = std::clamp(at + radius * random_.normal(), 0.0, 1.0);
    }
  }
  return space_.snap(std::move(position));
}

/// Some steps follow the gradient. The others follow only its signs, which moves the dimensions
/// that matter little too.
void Climber::add_uphill_steps(const Position& from, double radius,
                               std::vector<Position>& steps) const {
  std::vector<double> gradient = acquisition_.gradient_at(row_of(from, searched_));
  double steepest = 0;
  for (std::size_t input = 0; input < gradient.size(); ++input) {
    const double at = from[searched_[input]];
    const bool can_move = gradient[input] > 0 ? at < 1 : at > 0;
    gradient[input] = can_move ? gradient[input] : 0;
    steepest = std::max(steepest, std::abs(gradient[input]));
  }
  if (!(steepest > 0) || !std::isfinite(steepest)) {
    return;
  }
  for (const double power : {1.0, 0.3}) {
    for (const double length : {0.3 * radius, 2 * radius}) {
      Position step = from;
      for (std::size_t input = 0; input < gradient.size(); ++input) {
        const double share = std::pow(std::abs(gradient[input]) / steepest, power);
        double& at = step[searched_[input]];
        at = std::clamp(at + std::copysign(length * share, gradient[input]), 0.0, 1.0);
      }
      steps.push_back(space_.snap(std::move(step)));
    }
  }
}

Climber::Place Climber::climb(Place here) {
  constexpr std::size_t tries = 8;
  constexpr int rounds = 12;
  double radius = 0.08;
  for (int round = 0; round < rounds; ++round) {
    std::vector<Position> steps(tries);
    std::ranges::generate(steps, [&] { return near(here.second, radius); });
    add_uphill_steps(here.second, radius, steps);
    const std::vector<double> merits = merits_of(steps);
    const std::size_t top = order_of(merits).back();
    if (merits[top] > here.first) {
      here = {merits[top], std::move(steps[top])};
    } else {
      radius *= 0.4;
    }
  }
  return here;
}

Position Climber::maximise(const std::vector<Position>& leaders) {
  constexpr std::size_t random_starts = 96;
  constexpr std::size_t starts_near_leaders = 128;
  constexpr std::size_t climbers = 3;
  std::vector<Position> starts;
  starts.reserve(random_starts + starts_near_leaders);
  for (std::size_t start = 0; start < random_starts; ++start) {
    starts.push_back(space_.snap(random_position(space_, random_)));
  }
  for (std::size_t start = 0; start < starts_near_leaders; ++start) {
    starts.push_back(
        near(leaders[start % leaders.size()], 0.3 * std::pow(0.01, random_.uniform())));
  }
  const std::vector<double> merits = merits_of(starts);
  const std::vector<std::size_t> order = order_of(merits);
  Place best;
  for (std::size_t climber = 0; climber < climbers; ++climber) {
    const std::size_t start = order[order.size() - 1 - climber];
    if (Place top = climb({merits[start], starts[start]}); climber == 0 || top.first > best.first) {
      best = std::move(top);
    }
  }
  return best.second;
}

}  // namespace callsign::driver
