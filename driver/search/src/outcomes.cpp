#include "outcomes.hpp"

#include "search/pareto.hpp"

#include <cmath>
#include <map>
#include <numeric>

namespace callsign::driver {
namespace {

/// The median of what trials that went on from this iteration still gained.
double gain_after(std::size_t iteration, const Points& ended, const std::vector<double>& finals) {
  std::vector<double> gains;
  for (std::size_t at = 0; at < ended.size(); ++at) {
    const std::vector<double>& curve = ended[at]->curve;
    if (curve.size() > iteration && std::isfinite(curve[iteration - 1] - finals[at])) {
      gains.push_back(curve[iteration - 1] - finals[at]);
    }
  }
  std::ranges::sort(gains);
  return gains.empty() ? 0 : gains[(gains.size() - 1) / 2];
}

void estimate_pruned(const Points& ended, std::vector<double>& finals) {
  std::map<std::size_t, std::vector<std::size_t>, std::greater<>> by_iteration;
  double best = HUGE_VAL;
  for (std::size_t at = 0; at < ended.size(); ++at) {
    if (ended[at]->state == TrialState::pruned && !ended[at]->curve.empty()) {
      by_iteration[ended[at]->curve.size()].push_back(at);
    } else if (ended[at]->state == TrialState::complete) {
      best = std::min(best, finals[at]);
    }
  }
  // The latest first, so that their estimates serve those that were pruned earlier.
  for (const auto& [iteration, pruned] : by_iteration) {
    const double gain = gain_after(iteration, ended, finals);
    for (const std::size_t at : pruned) {
      finals[at] -= gain;
      finals[at] = std::isfinite(best) ? std::max(finals[at], best) : finals[at];
    }
  }
}

/// The crowding distance of NSGA-II: how far apart each member's neighbours on the front are.
std::vector<double> room_around(const std::vector<Losses>& front) {
  std::vector<double> room(front.size());
  for (std::size_t metric = 0; !front.empty() && metric < front[0].size(); ++metric) {
    std::vector<double> losses(front.size());
    std::ranges::transform(front, losses.begin(), [&](const Losses& row) { return row[metric]; });
    const std::vector<std::size_t> order = order_of(losses);
    const double span = losses[order.back()] - losses[order[0]];
    for (std::size_t at = 0; at < order.size(); ++at) {
      const bool is_end = at == 0 || at + 1 == order.size();
      room[order[at]] +=
          is_end || !(span > 0) ? 1 : (losses[order[at + 1]] - losses[order[at - 1]]) / span;
    }
  }
  return room;
}

/// Scores `count` rows or more by their Pareto front, and inside that by their room.
std::vector<double> scores_by_front(std::vector<Losses> rows, std::size_t count) {
  std::vector<double> scores(rows.size(), HUGE_VAL);
  std::vector<std::size_t> places(rows.size());
  std::iota(places.begin(), places.end(), 0);
  for (std::size_t scored = 0; scored < count && !rows.empty();) {
    std::vector<std::size_t> members = pareto_front(rows);
    std::vector<Losses> front(members.size());
    std::ranges::transform(members, front.begin(),
                           [&](std::size_t member) { return rows[member]; });
    std::vector<std::size_t> order = order_of(room_around(front));
    std::ranges::reverse(order);
    for (const std::size_t at : order) {
      scores[places[members[at]]] = static_cast<double>(scored++);
    }
    std::ranges::sort(members, std::greater());
    for (const std::size_t member : members) {
      std::swap(rows[member], rows.back());
      std::swap(places[member], places.back());
      rows.pop_back();
      places.pop_back();
    }
  }
  return scores;
}

double violation_of(const Point& point) {
  double sum = 0;
  for (const double excess : point.excesses) {
    // A pruned point may not have reported it, and is not held to blame.
    sum += excess > 0 ? std::log1p(excess) : 0;
  }
  return point.has_loss() ? sum : HUGE_VAL;
}

}  // namespace

std::vector<std::size_t> order_of(const std::vector<double>& numbers) {
  std::vector<std::size_t> order(numbers.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order,
                           [&](std::size_t a, std::size_t b) { return numbers[a] < numbers[b]; });
  return order;
}

std::vector<double> final_losses(const Points& ended, std::size_t metric) {
  constexpr double largest = 1e150;
  std::vector<double> finals;
  finals.reserve(ended.size());
  for (const Point* point : ended) {
    const bool is_known = point->has_loss() && metric < point->losses.size();
    finals.push_back(is_known ? std::clamp(point->losses[metric], -largest, largest) : NAN);
  }
  if (metric == 0) {
    estimate_pruned(ended, finals);
  }
  return finals;
}

void put_best_first(Points& ended, std::size_t count) {
  std::size_t metrics = 1;
  for (const Point* point : ended) {
    metrics = std::max(metrics, point->losses.size());
  }
  std::vector<double> scores = final_losses(ended, 0);
  if (metrics > 1) {
    std::vector<Losses> rows(ended.size());
    for (std::size_t metric = 0; metric < metrics; ++metric) {
      const std::vector<double> losses = final_losses(ended, metric);
      for (std::size_t at = 0; at < ended.size(); ++at) {
        const bool counts = !std::isnan(losses[at]) && violation_of(*ended[at]) == 0;
        rows[at].push_back(counts ? losses[at] : HUGE_VAL);
      }
    }
    scores = scores_by_front(std::move(rows), count);
  }
  std::vector<std::tuple<double, double, std::size_t>> ranks;
  ranks.reserve(ended.size());
  for (std::size_t at = 0; at < ended.size(); ++at) {
    ranks.emplace_back(violation_of(*ended[at]), std::isnan(scores[at]) ? HUGE_VAL : scores[at],
                       at);
  }
  std::partial_sort(ranks.begin(), ranks.begin() + static_cast<std::ptrdiff_t>(count), ranks.end());
  const Points before = ended;
  std::ranges::transform(ranks, ended.begin(),
                         [&](const auto& rank) { return before[std::get<2>(rank)]; });
}

}  // namespace callsign::driver
