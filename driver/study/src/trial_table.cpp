#include "trial_table.hpp"

#include "search/random.hpp"

#include <callsign/abi.hpp>

#include <fmt/core.h>

#include <algorithm>

namespace callsign::driver {
namespace {

/// Below 2^31, which every library takes, and different for each trial of a study.
std::uint32_t seed_of(std::int64_t study_seed, std::uint64_t number) {
  constexpr std::uint64_t odd_stride = 0x9e3779b1;
  return static_cast<std::uint32_t>(
      (Random(study_seed, UINT64_MAX - 1).bits() + number * odd_stride) & 0x7fffffffU);
}

}  // namespace

void TrialTable::load(StudyContents contents) {
  contents_ = std::move(contents);
  for (Entry& entry : contents_.entries) {
    if (entry.trial.value && file_.has_metric()) {
      entry.trial.values[file_.metric().name] = *entry.trial.value;
    }
  }
  recount();
}

void TrialTable::recount() {
  standings_.clear();
  pending_.clear();
  for (const Entry& entry : contents_.entries) {
    standings_.added(entry.trial);
    if (entry.trial.state > TrialState::running) {
      standings_.ended(entry.trial);
    } else if (entry.trial.state == TrialState::pending) {
      pending_.insert(entry.trial.number);
    }
  }
}

void TrialTable::requeue_running() {
  for (Entry& entry : contents_.entries) {
    if (entry.trial.state == TrialState::running) {
      interrupt(entry);
    }
  }
}

void TrialTable::reset_failed(StudyContents& contents) {
  for (Entry& entry : contents.entries) {
    if (const Trial& trial = entry.trial; trial.state == TrialState::failed) {
      entry = {{.number = trial.number,
                .params = trial.params,
                .seed = trial.seed,
                .record = {.attempts = trial.record.attempts},
                .parent = trial.parent},
               {},
               false,
               "",
               entry.ancestry,
               entry.is_given};
    }
  }
}

std::uint64_t TrialTable::running_count() const {
  return contents_.entries.size() - standings_.ended_count() - pending_.size();
}

Entry& TrialTable::at(std::uint64_t number) {
  if (number >= contents_.entries.size()) {
    throw BadOption(fmt::format("the study has no trial {}", number));
  }
  return contents_.entries[number];
}

Entry& TrialTable::running_at(std::uint64_t number) {
  Entry& entry = at(number);
  if (entry.trial.state != TrialState::running) {
    throw BadOption(fmt::format("trial {} is {}, not running", number, name_of(entry.trial.state)));
  }
  return entry;
}

std::uint64_t TrialTable::add(Entry entry) {
  const std::uint64_t number = contents_.entries.size();
  entry.trial.number = number;
  entry.trial.seed = seed_of(file_.seed.value_or(0), number);
  contents_.entries.push_back(std::move(entry));
  standings_.added(contents_.entries.back().trial);
  pending_.insert(number);
  return number;
}

Entry& TrialTable::start(std::uint64_t number) {
  Entry& entry = at(number);
  pending_.erase(number);
  entry.trial.state = TrialState::running;
  ++entry.trial.record.attempts;
  return entry;
}

void TrialTable::interrupt(Entry& entry) {
  entry.trial.state = TrialState::pending;
  pending_.insert(entry.trial.number);
}

bool TrialTable::end(Entry& entry, TrialState state) {
  entry.trial.state = state;
  last_reported_.erase(entry.trial.number);
  next_step_.erase(entry.trial.number);
  return standings_.ended(entry.trial);
}

Index TrialTable::add_report(std::uint64_t number, Index step,
                             const std::map<std::string, double>& metrics) {
  Reports& reports = contents_.reports[number];
  step = step == abi::next_step ? next_step_[number] : step;
  next_step_[number] = step < INT64_MAX ? step + 1 : step;
  if (reports.size() == bounds::max_reported_steps && !reports.contains(step)) {
    step = reports.rbegin()->first;
  }
  for (const auto& [name, value] : metrics) {
    reports[step][name] = last_reported_[number][name] = value;
  }
  return step;
}

bool TrialTable::has_reported_metric(std::uint64_t number) const {
  const auto latest = last_reported_.find(number);
  return latest != last_reported_.end() && latest->second.contains(file_.metric().name);
}

Values TrialTable::latest_of(std::uint64_t number) const {
  const auto reported = last_reported_.find(number);
  Values latest = reported != last_reported_.end() ? reported->second : Values();
  if (const auto stored = contents_.reports.find(number); stored != contents_.reports.end()) {
    std::for_each(stored->second.rbegin(), stored->second.rend(), [&](const auto& report) {
      latest.insert(report.second.begin(), report.second.end());
    });
  } else if (const std::optional<std::uint64_t> parent = contents_.entries[number].trial.parent) {
    latest = contents_.entries[*parent].trial.values;
  }
  return latest;
}

std::size_t TrialTable::iterations_of(std::uint64_t number) const {
  const auto reports = contents_.reports.find(number);
  const auto has_metric = [this](const auto& report) {
    return report.second.contains(file_.metric().name);
  };
  return reports != contents_.reports.end()
             ? static_cast<std::size_t>(std::ranges::count_if(reports->second, has_metric))
             : 0;
}

std::size_t TrialTable::iterations_before(std::optional<std::uint64_t> parent) const {
  std::size_t count = 0;
  for (; parent; parent = contents_.entries[*parent].trial.parent) {
    count += iterations_of(*parent);
  }
  return count;
}

}  // namespace callsign::driver
