#pragma once

#include "search/space.hpp"
#include "study/entry.hpp"

namespace callsign::driver {

/// The space of a sweep that has no `parameters`, whose trials say what they need as they run. It
/// is kept as the settings that a sweep file would have had. A parameter that trials take only for
/// some values of one other gets a `when`.
class SpaceLearner {
 public:
  explicit SpaceLearner(Dict parameters = {}) : parameters_(std::move(parameters)) {}

  const Dict& parameters() const { return parameters_; }
  /// Adds the parameter, or widens it to cover these settings too. Throws BadOption.
  void suggested(std::uint64_t trial, const std::string& name, const Dict& settings, bool is_grid);
  /// Leaves the trial only the parameters that it has asked for.
  void ending(Trial& trial);
  /// Returns whether `space` must be made again.
  bool ended(const Trial& trial, const Space& space, const std::deque<Entry>& entries);

 private:
  Dict parameters_;
  bool has_changed_ = false;
  /// By running trial.
  std::map<std::uint64_t, std::vector<std::string>> asked_;
};

/// Throws BadOption.
Space space_of(const Dict& parameters, bool is_grid);

}  // namespace callsign::driver
