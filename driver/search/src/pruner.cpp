#include "search/pruner.hpp"

#include <algorithm>
#include <cmath>

namespace callsign::driver {

std::size_t Pruner::last_rung(std::size_t iteration) const {
  if (rule_.rungs.empty()) {
    return iteration >= rule_.first_iteration ? iteration : 0;
  }
  const auto past = std::upper_bound(rule_.rungs.begin(), rule_.rungs.end(), iteration);
  return past == rule_.rungs.begin() ? 0 : *std::prev(past);
}

void Pruner::account(const std::vector<Mark>& curve, std::size_t from, std::size_t to, bool adds) {
  for (std::size_t at = from; at < to; ++at) {
    if (last_rung(at + 1) == at + 1) {
      std::vector<double>& losses = losses_at_rung_[at + 1];
      const auto place = std::lower_bound(losses.begin(), losses.end(), curve[at].loss);
      adds ? losses.insert(place, curve[at].loss) : losses.erase(place);
    }
  }
}

bool Pruner::observe(std::uint64_t trial, Index step, double loss) {
  loss = std::isfinite(loss) ? loss : INFINITY;
  std::vector<Mark>& curve = curves_[trial];
  const auto place = std::partition_point(curve.begin(), curve.end(),
                                          [&](const Mark& mark) { return mark.step < step; });
  const auto at = static_cast<std::size_t>(place - curve.begin());
  const Mark mark{step, loss, at > 0 ? std::min(loss, curve[at - 1].best_so_far) : loss};
  // A step out of order moves the later ones to other iterations.
  const bool replaces = place != curve.end() && place->step == step;
  account(curve, at, replaces ? at + 1 : curve.size(), false);
  if (replaces) {
    *place = mark;
  } else {
    curve.insert(place, mark);
  }
  account(curve, at, replaces ? at + 1 : curve.size(), true);
  for (std::size_t later = at + 1; later < curve.size(); ++later) {
    curve[later].best_so_far = std::min(curve[later].loss, curve[later - 1].best_so_far);
  }

  // The best settings often start slowly, and a model that never sees them go on avoids them.
  const bool is_spared =
      rule_.follows_model && rule_.rungs.size() > 1 && at + 1 < rule_.rungs[1] && !std::isinf(loss);
  return last_rung(at + 1) != 0 && !is_spared &&
         (is_outside_share(curve, at) || is_out_of_reach(curve, at));
}

bool Pruner::is_outside_share(const std::vector<Mark>& curve, std::size_t at) const {
  const std::size_t rung = last_rung(at + 1);
  const std::vector<double>& losses = losses_at_rung_.at(rung);
  if (losses.size() < rule_.least_trials) {
    return false;
  }
  const double passing = static_cast<double>(losses.size()) / rule_.eta;
  // A trial that has diverged gets no credit for its past.
  const Mark& mark = curve[at];
  return (std::isinf(mark.loss) ? mark.loss
                                : (rule_.is_strict ? curve[rung - 1].loss : mark.best_so_far)) >
         losses[static_cast<std::size_t>(passing)];
}

bool Pruner::is_out_of_reach(const std::vector<Mark>& curve, std::size_t at) const {
  if (leaders_.empty()) {
    return false;
  }
  double most_gain = -HUGE_VAL;
  for (const std::vector<Mark>& leader : leaders_) {
    if (at + 1 >= leader.size()) {
      return false;
    }
    most_gain = std::max(most_gain, leader[at].best_so_far - leader.back().best_so_far);
  }
  return curve[at].best_so_far - most_gain > leaders_[0].back().best_so_far;
}

void Pruner::ended(std::uint64_t trial, bool is_complete) {
  constexpr std::size_t most_leaders = 3;
  auto ending = curves_.extract(trial);
  if (ending && is_complete && rule_.follows_model) {
    leaders_.push_back(std::move(ending.mapped()));
    std::ranges::stable_sort(
        leaders_, {}, [](const std::vector<Mark>& curve) { return curve.back().best_so_far; });
    leaders_.resize(std::min(leaders_.size(), most_leaders));
  }
}

}  // namespace callsign::driver
