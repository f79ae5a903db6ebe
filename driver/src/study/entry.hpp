// What a study keeps.
#pragma once

#include <callsign/study.hpp>

#include <array>
#include <deque>

namespace callsign::driver {

struct Entry {
  /// Without its reports.
  Trial trial;
  /// If it is in a file, only its scalars.
  Value result{};
  bool result_is_in_file = false;
  /// Of the function that ran it.
  std::string build{};
};

struct StudyContents {
  /// What the trials are of: "search" (the file's settings), "seed", and once a function has run,
  /// "function", "signature", "build", "code" and "inputs".
  Dict definition;
  std::deque<Entry> entries;
  std::map<std::uint64_t, Reports> reports;
  /// The serial number of the last commit that was read into this.
  std::uint64_t serial = 0;

  Trial with_reports(Trial trial) const {
    if (const auto found = reports.find(trial.number); found != reports.end()) {
      trial.reports = found->second;
    }
    return trial;
  }
};

inline constexpr std::array state_names{"pending", "running", "complete", "pruned", "failed"};

inline const char* name_of(TrialState state) {
  return state_names.at(static_cast<std::size_t>(state));
}

/// A trial whose metric is not finite has failed too, but it did run to its end.
enum class Ending : std::uint8_t { worked, diverged, error };
/// Of a trial that has ended.
Ending ending_of(const Trial& trial);
/// How the error of one that has diverged starts.
inline constexpr std::string_view divergence_error = "TaskFailed: the metric ";

/// The numbers, bools and texts of a result, by name; nested names are joined by dots. A result
/// that is no dict or tuple is "result", and is described if it is no scalar.
Dict scalars_of(const Value& result);

}  // namespace callsign::driver
