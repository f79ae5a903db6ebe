#include "search.hpp"

#include "search/random.hpp"

#include <fmt/core.h>

namespace callsign::driver {
namespace {

bool has_values(const SweepFile& file, const Dict& params, const Dict& start) {
  return std::ranges::all_of(start, [&](const Dict::Entry& given) {
    const Value* value = params.find(given.first);
    for (const Dimension& dimension : file.space.dimensions) {
      value = Key(dimension.name()) == given.first ? dimension.find_in(params) : value;
    }
    // A trial that defines its own space may not have asked for it.
    return value == nullptr
               ? file.is_defined_by_run
               : is_same(*value, given.second) ||
                     (as_number(*value) && as_number(*value) == as_number(given.second));
  });
}

}  // namespace

std::optional<std::uint64_t> total_trials(const SweepFile& file, const Standings& standings,
                                          std::uint64_t most_points) {
  std::uint64_t points = std::min(file.run_cap.value_or(UINT64_MAX) / file.repeats, most_points);
  if (standings.has_reached_target()) {
    points = std::min<std::uint64_t>(points, standings.history().size());
  }
  return points < UINT64_MAX / file.repeats ? std::optional(points * file.repeats) : std::nullopt;
}

Search::Search(const SweepFile& file, const TrialTable& trials, MakeSampler make_sampler)
    : file_(file), trials_(trials), make_sampler_(std::move(make_sampler)) {
  renew_sampler();
  for (const Dict& start : file.starts) {
    const auto is_it = [&](const Entry& entry) {
      return entry.is_given && has_values(file, entry.trial.params, start);
    };
    if (std::ranges::none_of(trials.contents().entries, is_it)) {
      starts_.push_back(start);
    }
  }
  if (!file.early_stopping) {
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

void Search::renew_sampler() {
  // A space that is still being learnt can't be said to be used up.
  sampler_ = make_sampler_
                 ? make_sampler_(file_)
                 : file_.method.make_sampler(
                       {file_.space, file_.seed.value_or(0), trials_.standings().history(),
                        file_.run_cap.has_value() || file_.is_defined_by_run});
  most_points_ = sampler_->end().value_or(UINT64_MAX);
}

Members& Search::members() {
  Members& members = members_ ? *members_ : members_.emplace(file_, trials_.contents());
  members.catch_up();
  return members;
}

std::set<std::uint64_t> Search::pinned() {
  return file_.population ? members().pinned() : std::set<std::uint64_t>();
}

Dict Search::completed(const Dict& start) const {
  if (file_.is_defined_by_run) {
    return start;
  }
  Random random(file_.seed.value_or(0), trials_.contents().entries.size());
  return file_.space.build([&](std::size_t index) {
    const Dimension& dimension = file_.space.dimensions[index];
    const Distribution& range = dimension.distribution;
    if (const Value* given = start.find(dimension.name())) {
      return *given;
    }
    return file_.method.is_grid() ? range.grid_value(0) : range.at(random.uniform());
  });
}

std::optional<Entry> Search::propose_point() {
  if (!starts_.empty()) {
    Entry entry{.trial = {.params = completed(starts_.front())}, .is_given = true};
    starts_.pop_front();
    is_sampler_stale_ = file_.method.is_grid();
    return entry;
  }
  if (std::exchange(is_sampler_stale_, false)) {
    renew_sampler();
  }
  const History& history = trials_.standings().history();
  std::optional<Dict> params = sampler_->propose(history);
  most_points_ = params ? most_points_ : history.size();
  return params ? std::optional(Entry{{.params = std::move(*params)}}) : std::nullopt;
}

std::optional<Entry> Search::propose() {
  const std::deque<Entry>& entries = trials_.contents().entries;
  if (entries.size() >= total().value_or(UINT64_MAX)) {
    return std::nullopt;
  }
  if (entries.size() >= bounds::max_trials) {
    throw LimitExceeded(fmt::format("a study holds at most {} trials", bounds::max_trials));
  }
  if (entries.size() % file_.repeats != 0) {
    return Entry{.trial = {.params = entries.back().trial.params},
                 .is_given = entries.back().is_given};
  }
  if (!file_.population) {
    return propose_point();
  }
  std::optional<Members::Step> step = members().next();
  if (!step) {
    return std::nullopt;
  }
  std::optional<Entry> entry =
      step->params ? Entry{{.params = std::move(*step->params)}} : propose_point();
  if (entry) {
    entry->trial.parent = step->parent;
    entry->ancestry = {step->member,
                       std::max<std::uint64_t>(
                           step->parent ? entries[*step->parent].ancestry.generation + 1 : 0,
                           trials_.iterations_before(step->parent) / file_.population->interval)};
  }
  return entry;
}

std::optional<std::uint64_t> Search::total() const {
  return total_trials(file_, trials_.standings(), most_points_);
}

bool Search::is_non_adaptive() const {
  return sampler_ && !sampler_->learns() && !pruner_ && !file_.has_target() && !file_.population &&
         !file_.is_defined_by_run && !file_.time_cap;
}

bool Search::observe(std::uint64_t trial, Index step,
                     const std::map<std::string, double>& metrics) {
  return pruner_ && metrics.contains(file_.metric().name) &&
         pruner_->observe(trial, step, file_.metric().loss_of(metrics.at(file_.metric().name)));
}

void Search::ended(std::uint64_t trial) {
  if (pruner_) {
    pruner_->ended(trial, trials_.contents().entries[trial].trial.state == TrialState::complete);
  }
}

}  // namespace callsign::driver
