// A study as rows and as plain data, for every way of showing it.
#pragma once

#include "study/study_state.hpp"

namespace callsign::driver {

struct StudyTable {
  struct Column {
    enum class Kind { fact, parameter, metric, scalar, statistic };

    std::string name;
    Kind kind;
  };

  /// Column names are unique. With repeats, each numeric result is followed by its mean and
  /// standard error over the point's complete trials.
  std::vector<Column> columns;
  /// One for each trial. A missing value is none.
  std::vector<List> rows;
  /// Maps each built-in column to its usual name. In `columns`, a clash may have renamed it.
  std::map<std::size_t, std::string> facts;

  bool is_fact(std::size_t column, std::string_view name) const {
    return facts.contains(column) && facts.at(column) == name;
  }
};

StudyTable tabulate(StudyState& state);

/// Returns a trial's public fields, without its result.
Dict describe_trial(const Trial& trial);

}  // namespace callsign::driver
