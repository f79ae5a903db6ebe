#pragma once

#include "study/standings.hpp"
#include "trial_values.hpp"

#include <set>

namespace callsign::driver {

/// A study's trials in memory, with their reports and standings. It decides nothing.
class TrialTable {
 public:
  explicit TrialTable(const SweepFile& file) : file_(file) {}

  /// Takes what was stored, or nothing to start anew.
  void load(StudyContents contents);
  /// Works the standings out again, for a space that has changed.
  void recount();
  /// Makes the trials that were running pending again.
  void requeue_running();
  /// For stored contents, before `load`: makes the failed trials pending again.
  static void reset_failed(StudyContents& contents);

  const StudyContents& contents() const { return contents_; }
  Dict& definition() { return contents_.definition; }
  const Standings& standings() const { return standings_; }
  const std::set<std::uint64_t>& pending() const { return pending_; }
  std::uint64_t running_count() const;
  /// These two throw BadOption if there is no such trial.
  Entry& at(std::uint64_t number);
  Entry& running_at(std::uint64_t number);

  /// Adds a pending trial, gives it a number and a seed, and returns the number.
  std::uint64_t add(Entry entry);
  /// Makes a pending trial a running one.
  Entry& start(std::uint64_t number);
  void interrupt(Entry& entry);
  /// Returns whether this was the last trial of its point to end.
  bool end(Entry& entry, TrialState state);

  /// `step` may be abi::next_step. Returns the step under which the metrics were recorded.
  Index add_report(std::uint64_t number, Index step, const std::map<std::string, double>& metrics);
  /// Whether the running trial has reported the study's metric since the study was opened.
  bool has_reported_metric(std::uint64_t number) const;
  /// The last value that a running trial has reported for each name. One that has reported nothing
  /// has its parent's values.
  Values latest_of(std::uint64_t number) const;
  /// For how many steps it has reported the first metric.
  std::size_t iterations_of(std::uint64_t number) const;
  /// The sum of that over `parent` and the trials that it continues.
  std::size_t iterations_before(std::optional<std::uint64_t> parent) const;

 private:
  const SweepFile& file_;
  StudyContents contents_;
  Standings standings_{file_, contents_};
  std::set<std::uint64_t> pending_;
  /// For each running trial, its latest reports. A report for a later step may be an earlier
  /// attempt's.
  std::map<std::uint64_t, Values> last_reported_;
  /// For each running trial, the step after the last that this attempt reported.
  std::map<std::uint64_t, Index> next_step_;
};

}  // namespace callsign::driver
