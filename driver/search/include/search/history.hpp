// What a search knows of the trials so far.
#pragma once

#include "search/space.hpp"

#include <callsign/study.hpp>

#include <algorithm>
#include <deque>

namespace callsign::driver {

/// One setting of the parameters: a trial, or with repeats, several.
struct Point {
  const Dict* params;
  /// Empty if the space has changed and no longer contains this point.
  Position position;
  /// Running until all its trials have ended, and then the worst of their states.
  TrialState state = TrialState::running;
  /// The mean of each metric, negated if the goal is to maximize it. NaN where it is unknown.
  std::vector<double> losses{};
  /// How far it is past each bound of the constraints: above 0 if it breaks that, and NaN if
  /// unknown.
  std::vector<double> excesses{};
  /// The first metric's loss at each iteration, in a sweep that prunes.
  std::vector<double> curve{};
  /// For a pruned point, how many steps it had reported.
  std::size_t progress = 0;

  double loss() const { return losses.empty() ? 0 : losses[0]; }
  bool is_feasible() const {
    return std::ranges::all_of(excesses, [](double excess) { return excess <= 0; });
  }
  bool has_ended() const { return state > TrialState::running; }
  bool has_loss() const { return state == TrialState::complete || state == TrialState::pruned; }
};

using History = std::deque<Point>;
using Points = std::vector<const Point*>;

/// Whether a position is worth trying, given the existing points.
using IsNew = std::function<bool(const Position&)>;

}  // namespace callsign::driver
