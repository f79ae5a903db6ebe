#include "trial_table.hpp"

#include "search/random.hpp"
#include "signature/check.hpp"
#include "text/wording.hpp"

#include <callsign/abi.hpp>

#include <fmt/core.h>

namespace callsign::driver {
namespace {

/// Below 2^31, which every library takes, and different for each trial of a study.
std::uint32_t seed_of(std::int64_t study_seed, std::uint64_t number) {
  constexpr std::uint64_t odd_stride = 0x9e3779b1;
  return static_cast<std::uint32_t>(
      (Random(study_seed, UINT64_MAX - 1).bits() + number * odd_stride) & 0x7fffffffU);
}

/// "val.loss" may be a key, or a path of keys.
const Value* find_nested(const Dict& dict, const std::string& name) {
  const Value* found = dict.find(name);
  for (std::size_t dot = 0;
       found == nullptr && (dot = name.find('.', dot + 1)) != std::string::npos;) {
    const Value* outer = dict.find(name.substr(0, dot));
    found = outer != nullptr && outer->kind() == Value::Kind::dict
                ? find_nested(*outer->get_if<Dict>(), name.substr(dot + 1))
                : nullptr;
  }
  return found;
}

}  // namespace

void TrialTable::load(StudyContents contents) {
  contents_ = std::move(contents);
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
                .record = {.attempts = trial.record.attempts}}};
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

std::uint64_t TrialTable::add(Dict params) {
  const std::uint64_t number = contents_.entries.size();
  contents_.entries.push_back(
      {{number, TrialState::pending, std::move(params), seed_of(file_.seed.value_or(0), number)}});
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
    reports[step][name] = value;
  }
  if (file_.metric && metrics.contains(file_.metric->name)) {
    last_reported_[number] = metrics.at(file_.metric->name);
  }
  return step;
}

double TrialTable::metric_of(std::uint64_t number, const Value& result,
                             const Metric& metric) const {
  const auto* dict = result.get_if<Dict>();
  const Value* given = dict != nullptr ? find_nested(*dict, metric.name) : &result;
  std::optional<Value> found = given != nullptr ? fit_scalar(*given, DType::f64) : std::nullopt;
  // A metric that is there but is no number, such as None, says that the trial went wrong.
  const bool is_elsewhere =
      !found && (given == nullptr || (dict == nullptr && result.kind() != Value::Kind::str));
  if (is_elsewhere && last_reported_.contains(number)) {
    found = last_reported_.at(number);
  } else if (is_elsewhere && contents_.reports.contains(number)) {
    for (const auto& [step, metrics] : contents_.reports.at(number)) {
      found = metrics.contains(metric.name) ? metrics.at(metric.name) : found;
    }
  }
  if (!found && given != nullptr) {
    throw SignatureMismatch(
        fmt::format("the metric {} must be a number, not {}", metric.name, given->describe()));
  }
  if (!found) {
    Words keys;
    for (const Dict::Entry& entry : *dict) {
      keys.push_back(detail::quote_key(entry.first));
    }
    throw SignatureMismatch(fmt::format("the result has no metric \"{}\"; {}", metric.name,
                                        keys.empty()
                                            ? "it is empty. A program must print its metrics as "
                                              "JSON lines, or have a pattern for them"
                                            : "its keys are: " + abridge(join(keys), 400)));
  }
  if (!std::isfinite(found->as<double>())) {
    // This gives `divergence_error`.
    throw TaskFailed(fmt::format("the metric {} is {}", metric.name, found->as<double>()));
  }
  return found->as<double>();
}

}  // namespace callsign::driver
