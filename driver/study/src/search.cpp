#include "search.hpp"

#include <fmt/core.h>

namespace callsign::driver {

std::optional<std::uint64_t> total_trials(const SweepFile& file, const Standings& standings,
                                          std::uint64_t most_points) {
  std::uint64_t points = std::min(file.run_cap.value_or(UINT64_MAX) / file.repeats, most_points);
  if (standings.has_reached_target()) {
    points = std::min<std::uint64_t>(points, standings.history().size());
  }
  return points < UINT64_MAX / file.repeats ? std::optional(points * file.repeats) : std::nullopt;
}

Search::Search(const SweepFile& file, const TrialTable& trials, std::unique_ptr<Sampler> sampler)
    : file_(file),
      trials_(trials),
      sampler_(sampler ? std::move(sampler)
                       : file.method.make_sampler({file.space, file.seed.value_or(0),
                                                   trials.standings().history(),
                                                   file.run_cap.has_value()})),
      most_points_(sampler_->end().value_or(UINT64_MAX)) {
  if (!file.early_stopping || !file.metric) {
    return;
  }
  pruner_.emplace(*file.early_stopping);
  for (const auto& [trial, reports] : trials.contents().reports) {
    for (const auto& [step, metrics] : reports) {
      observe(trial, step, metrics);
    }
    if (!trials.pending().contains(trial)) {
      ended(trial);
    }
  }
}

std::optional<Dict> Search::propose() {
  const std::deque<Entry>& entries = trials_.contents().entries;
  const History& history = trials_.standings().history();
  if (entries.size() >= total().value_or(UINT64_MAX)) {
    return std::nullopt;
  }
  if (entries.size() >= bounds::max_trials) {
    throw LimitExceeded(fmt::format("a study holds at most {} trials", bounds::max_trials));
  }
  std::optional<Dict> params = entries.size() % file_.repeats == 0 ? sampler_->propose(history)
                                                                   : entries.back().trial.params;
  most_points_ = params ? most_points_ : history.size();
  return params;
}

std::optional<std::uint64_t> Search::total() const {
  return total_trials(file_, trials_.standings(), most_points_);
}

bool Search::is_non_adaptive() const {
  return sampler_ && !sampler_->learns() && !pruner_ && !(file_.metric && file_.metric->target);
}

bool Search::observe(std::uint64_t trial, Index step,
                     const std::map<std::string, double>& metrics) {
  return pruner_ && file_.metric && metrics.contains(file_.metric->name) &&
         pruner_->observe(trial, step, file_.metric->loss_of(metrics.at(file_.metric->name)));
}

void Search::ended(std::uint64_t trial) {
  if (pruner_) {
    pruner_->forget(trial);
  }
}

}  // namespace callsign::driver
