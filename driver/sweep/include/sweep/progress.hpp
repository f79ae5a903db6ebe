#pragma once

#include "study/study_state.hpp"

namespace callsign::driver {

/// Shows a sweep's progress on standard error. A terminal gets a live status line, below a line for
/// each failed or new best trial. Other outputs get a plain line for every trial.
class Progress {
 public:
  explicit Progress(StudyState& state);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  void announce(std::uint64_t workers);
  /// A trial is shown only once it is stored. Returns the numbers of those that are new.
  std::vector<std::uint64_t> update();

 private:
  std::string time_left(const StudyState::Tally& tally) const;
  std::string describe_outcome(const Entry& entry) const;

  StudyState& state_;
  bool is_shown_;
  bool is_live_;
  Time started_ = Clock::now();
  std::uint64_t ended_before_;
  std::uint64_t shown_;
  std::optional<double> best_shown_;
  bool has_shown_target_ = false;
};

/// Formats parameters like "hidden=64 rate=0.1".
std::string describe_params(const Space& space, const Dict& params);
/// Formats metrics like "accuracy 0.9, latency 12".
std::string describe_values(const SweepFile& file, const Trial& trial);
/// A failed trial's error, and what it printed last.
std::string describe_failure(const Trial& trial);

}  // namespace callsign::driver
