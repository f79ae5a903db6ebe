#pragma once

#include "trial_table.hpp"

namespace callsign::driver {

/// Decides which trial of a study comes next, and which trials stop early.
class Search {
 public:
  /// Replays the stored reports into the pruner. With no `sampler`, it uses the file's method.
  Search(const SweepFile& file, const TrialTable& trials, std::unique_ptr<Sampler> sampler);

  /// The parameters of a new trial. Empty if the study has all that it should have.
  std::optional<Dict> propose();
  /// How many trials there will be, if that is known.
  std::optional<std::uint64_t> total() const;
  /// Whether a new trial gains nothing by waiting for others to end.
  bool is_non_adaptive() const;
  /// Drops the sampler, which may be Python's, once the study is closed.
  void close() { sampler_.reset(); }

  bool prunes() const { return pruner_.has_value(); }
  /// Returns whether the trial should stop.
  bool observe(std::uint64_t trial, Index step, const std::map<std::string, double>& metrics);
  void ended(std::uint64_t trial);

 private:
  const SweepFile& file_;
  const TrialTable& trials_;
  std::unique_ptr<Sampler> sampler_;
  std::uint64_t most_points_;
  std::optional<Pruner> pruner_;
};

/// How many trials a study will have, if its sampler ends after `most_points`.
std::optional<std::uint64_t> total_trials(const SweepFile& file, const Standings& standings,
                                          std::uint64_t most_points = UINT64_MAX);

}  // namespace callsign::driver
