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

  const std::size_t rung = last_rung(at + 1);
  if (rung == 0 || losses_at_rung_[rung].size() < rule_.least_trials) {
    return false;
  }
  const std::vector<double>& losses = losses_at_rung_[rung];
  const double threshold =
      losses[static_cast<std::size_t>(static_cast<double>(losses.size()) / rule_.eta)];
  // A trial that has diverged gets no credit for its past.
  return (std::isinf(loss) ? loss : (rule_.is_strict ? curve[rung - 1].loss : mark.best_so_far)) >
         threshold;
}

}  // namespace callsign::driver
