#pragma once

#include "study/ledger.hpp"

namespace callsign::driver {

/// Shows a sweep on standard error. A terminal gets one line that changes, under those of the
/// trials that failed or were the best so far. Anything else gets a plain line for each trial.
class Progress {
 public:
  explicit Progress(Ledger& ledger);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  void announce(std::uint64_t workers);
  /// A trial is shown only once it is stored.
  void update();

 private:
  std::string time_left(const Ledger::Tally& tally) const;
  std::string describe_outcome(const Entry& entry) const;

  Ledger& ledger_;
  bool is_shown_;
  bool is_live_;
  Time started_ = Clock::now();
  std::uint64_t ended_before_;
  std::uint64_t shown_;
  std::optional<double> best_shown_;
};

/// "hidden=64 rate=0.1".
std::string describe_params(const Space& space, const Dict& params);
/// A failed trial's error, and what it printed last.
std::string describe_failure(const Trial& trial);

}  // namespace callsign::driver
