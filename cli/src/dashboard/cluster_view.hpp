#pragma once

#include "watch/survey.hpp"

#include <deque>

namespace callsign::cli {

/// What the dashboard's page shows of a cluster: the latest survey in words, and the rates between
/// those of the last ten minutes.
class ClusterView {
 public:
  explicit ClusterView(std::string name) : name_(std::move(name)) {}

  /// `problem` says why no worker answers, if none does.
  Dict update(const Survey& survey, const std::vector<FunctionInfo>& functions,
              const std::string& problem);

 private:
  void add_to_history(const Survey& survey, Time now);

  std::string name_;
  std::optional<Time> surveyed_at_;
  /// By worker, of all its functions, when it last answered.
  std::map<std::string, Tally> totals_;
  std::deque<std::pair<Time, Dict>> history_;
};

}  // namespace callsign::cli
