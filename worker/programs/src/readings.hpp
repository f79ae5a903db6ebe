#pragma once

#include "modules/task_context.hpp"

#include <set>

namespace callsign::worker {

/// Turns the values that a program prints, or gives to W&B, into its reports and its result.
class Readings {
 public:
  enum class Source : std::uint8_t { output, wandb_log, wandb_summary };

  /// `notes` are empty, or from an earlier attempt's `to_notes`.
  explicit Readings(const Dict& notes);

  /// Takes one line's values, and returns whether it reported any.
  bool take(const Dict& entries, Source source, TaskContext& task);
  /// The last value under each name.
  const Dict& summary() const { return summary_; }
  Dict to_notes() const;

 private:
  Index step_for(const Metrics& metrics);
  void drop_repeats(Metrics& metrics, Source source);

  Dict summary_;
  /// Where each metric's reports come from.
  std::map<std::string, Source> sources_;
  /// The names that the program has printed. Logged values don't replace theirs in `summary_`.
  std::set<std::string> printed_;
  /// The step that the program last printed, until a report uses it.
  std::optional<Index> named_step_;
  Index last_step_ = -1;
  /// The metrics reported at `last_step_`. Empty before this attempt's first report.
  std::set<std::string> names_at_last_step_;
  /// The program's own steps failed to increase, so reports are numbered by counting instead.
  bool counts_lines_ = false;
};

}  // namespace callsign::worker
