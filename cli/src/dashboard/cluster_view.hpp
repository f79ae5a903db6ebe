#pragma once

#include "watch/survey.hpp"

#include <deque>

namespace callsign::cli {

/// What the dashboard shows of a cluster: the latest survey as text, and the rates between
/// successive surveys over the last ten minutes.
class ClusterView {
 public:
  explicit ClusterView(std::string name) : name_(std::move(name)) {}

  /// `problem` says why no worker answers, if none does.
  Dict update(const Survey& survey, const std::vector<FunctionInfo>& functions,
              const std::vector<Dict>& jobs, const std::string& problem);

 private:
  void add_to_history(const Survey& survey, Time now);

  std::string name_;
  std::optional<Time> surveyed_at_;
  /// Maps each worker to its totals over all functions, as of the previous survey.
  std::map<std::string, Tally> totals_;
  std::deque<std::pair<Time, Dict>> history_;
};

}  // namespace callsign::cli
