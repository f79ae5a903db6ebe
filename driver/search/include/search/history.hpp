// What a search knows of the trials so far.
#pragma once

#include "search/space.hpp"

#include <callsign/study.hpp>

#include <deque>

namespace callsign::driver {

/// One setting of the parameters: a trial, or with repeats, several.
struct Point {
  const Dict* params;
  /// Empty if the space has changed and no longer contains this point.
  Position position;
  /// Running until all its trials have ended, and then the worst of their states.
  TrialState state = TrialState::running;
  /// The mean of the metric, negated if the goal is to maximize it.
  double loss = 0;
  /// For a pruned point, how many steps it had reported.
  std::size_t progress = 0;

  bool has_ended() const { return state > TrialState::running; }
  bool has_loss() const { return state == TrialState::complete || state == TrialState::pruned; }
};

using History = std::deque<Point>;

/// Whether a position is worth trying, given the existing points.
using IsNew = std::function<bool(const Position&)>;

}  // namespace callsign::driver
