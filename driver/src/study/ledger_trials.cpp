// A trial's life in the Ledger.
#include "study/ledger.hpp"

#include "search/random.hpp"
#include "signature/check.hpp"
#include "text/utf8.hpp"
#include "text/wording.hpp"
#include "wire/messages.hpp"
#include "wire/value_codec.hpp"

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

std::optional<std::uint64_t> Ledger::add_trial() {
  std::deque<Entry>& entries = contents_.entries;
  const std::uint64_t number = entries.size();
  if (number >= total().value_or(UINT64_MAX)) {
    return std::nullopt;
  }
  if (number >= bounds::max_trials) {
    throw LimitExceeded(fmt::format("a study holds at most {} trials", bounds::max_trials));
  }
  std::optional<Dict> params = number % file_.repeats == 0 ? sampler_->propose(standings_.history())
                                                           : entries.back().trial.params;
  if (!params) {
    most_points_ = standings_.history().size();
    return std::nullopt;
  }
  entries.push_back(
      {{number, TrialState::pending, std::move(*params), seed_of(file_.seed.value_or(0), number)}});
  standings_.added(entries.back().trial);
  return number;
}

std::optional<Trial> Ledger::ask() {
  const std::lock_guard lock(mutex_);
  if (!sampler_) {
    throw BadOption("the study is closed");
  }
  const bool resumes = !pending_.empty() && *pending_.begin() < file_.run_cap.value_or(UINT64_MAX);
  const std::optional<std::uint64_t> number =
      resumes ? pending_.extract(pending_.begin()).value() : add_trial();
  if (!number) {
    return std::nullopt;
  }
  Entry& entry = contents_.entries[*number];
  entry.trial.state = TrialState::running;
  ++entry.trial.record.attempts;
  entry.build = build_;
  const std::uint64_t running =
      contents_.entries.size() - standings_.ended_count() - pending_.size();
  retention_.keep_failures(bounds::least_kept_failures + 3 * running);
  write([&](Store::Batch& batch) { batch.changes.entries[*number] = entry; });
  return entry.trial;
}

Entry& Ledger::running_entry(std::uint64_t number) {
  if (is_closed_) {
    throw BadOption("the study is closed, or only open to read");
  }
  Entry& entry = entry_at(number);
  if (entry.trial.state != TrialState::running) {
    throw BadOption(fmt::format("trial {} is {}, not running", number, name_of(entry.trial.state)));
  }
  return entry;
}

bool Ledger::report(std::uint64_t number, Index step, const std::map<std::string, double>& metrics,
                    const Run& run) {
  const std::lock_guard lock(mutex_);
  Entry& entry = running_entry(number);
  Reports& reports = contents_.reports[number];
  step = step == abi::next_step ? next_step_[number] : step;
  next_step_[number] = step < INT64_MAX ? step + 1 : step;
  if (reports.size() == bounds::max_reported_steps && !reports.contains(step)) {
    step = reports.rbegin()->first;
  }
  for (const auto& [name, value] : metrics) {
    reports[step][name] = value;
  }
  const auto add = [&](Store::Batch& batch) {
    batch.changes.reports.push_back({number, step, metrics});
  };
  const auto found = file_.metric ? metrics.find(file_.metric->name) : metrics.end();
  if (found != metrics.end()) {
    last_reported_[number] = found->second;
  }
  if (!pruner_ || !file_.metric || found == metrics.end() ||
      !pruner_->observe(number, step, file_.metric->loss_of(found->second))) {
    write(add);
    return false;
  }
  entry.trial.value = std::isfinite(found->second) ? std::optional(found->second) : std::nullopt;
  end(entry, TrialState::pruned, run, add);
  return true;
}

/// The result's, or else the last that was reported.
double Ledger::metric_of(std::uint64_t number, const Value& result, const Metric& metric) {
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

Ending Ledger::finish(std::uint64_t number, Value result, const Run& run) {
  // This also refuses what is not data, which on the store's thread would end the whole study.
  const std::size_t size = wire::encode_value(result).size();
  const std::lock_guard lock(mutex_);
  Entry& entry = running_entry(number);
  try {
    entry.trial.value =
        file_.metric ? std::optional(metric_of(number, result, *file_.metric)) : std::nullopt;
  } catch (const Error& error) {
    entry.trial.error = mend_utf8(describe(error));
  }
  if (pruner_ && file_.metric && entry.trial.value && !last_reported_.contains(number) &&
      standings_.count(TrialState::complete) == 0) {
    say_(fmt::format(
        "trial {} never reported {} as it ran, so early_terminate can't prune such trials", number,
        file_.metric->name));
  }
  entry.result_is_in_file = store_ && size > bounds::max_result_row_bytes;
  entry.result = std::move(result);
  Value whole =
      entry.result_is_in_file ? std::exchange(entry.result, scalars_of(entry.result)) : Value();
  end(entry, entry.trial.error.empty() ? TrialState::complete : TrialState::failed, run,
      [&](Store::Batch& batch) {
        if (entry.result_is_in_file) {
          batch.results.emplace_back(number, std::move(whole));
        }
      });
  return ending_of(entry.trial);
}

void Ledger::fail(std::uint64_t number, const std::string& error, const Run& run) {
  const std::lock_guard lock(mutex_);
  Entry& entry = running_entry(number);
  const std::size_t output = error.find(wire::output_heading);
  entry.trial.error = mend_utf8(error.substr(0, output));
  entry.trial.log = output != std::string::npos
                        ? mend_utf8(error.substr(output + wire::output_heading.size()))
                        : "";
  end(entry, TrialState::failed, run);
}

void Ledger::end(Entry& entry, TrialState state, const Run& run,
                 const std::function<void(Store::Batch&)>& also) {
  Trial& trial = entry.trial;
  const int attempts = std::max(trial.record.attempts, run.record.attempts);
  trial.state = state;
  trial.log = state == TrialState::failed && !run.log.empty() ? mend_utf8(run.log) : trial.log;
  last_reported_.erase(trial.number);
  next_step_.erase(trial.number);
  trial.record = run.record;
  trial.record.attempts = attempts;
  if (pruner_) {
    pruner_->forget(trial.number);
  }
  std::vector<std::uint64_t> unwanted;
  if (const std::uint64_t point = trial.number / file_.repeats; standings_.ended(trial)) {
    for (std::uint64_t repeat = 0; repeat < file_.repeats; ++repeat) {
      const std::vector<std::uint64_t> dropped = retention_.ended(
          contents_.entries[point * file_.repeats + repeat].trial, standings_.history()[point]);
      unwanted.insert(unwanted.end(), dropped.begin(), dropped.end());
    }
  }
  const std::uint64_t ticket = write([&](Store::Batch& batch) {
    if (also) {
      also(batch);
    }
    batch.changes.entries[trial.number] = entry;
    batch.unwanted_checkpoints.insert(batch.unwanted_checkpoints.end(), unwanted.begin(),
                                      unwanted.end());
  });
  if (is_being_run) {
    unannounced_.emplace_back(trial.number, ticket);
  }
}

void Ledger::interrupt(std::uint64_t number) {
  const std::lock_guard lock(mutex_);
  Entry& entry = running_entry(number);
  entry.trial.state = TrialState::pending;
  pending_.insert(number);
  write([&](Store::Batch& batch) { batch.changes.entries[number] = entry; });
}

void Ledger::keep_checkpoint(Store::Checkpoint checkpoint) {
  const std::lock_guard lock(mutex_);
  retention_.saved(checkpoint.trial, checkpoint.value.size());
  write([&](Store::Batch& batch) { batch.checkpoints.push_back(std::move(checkpoint)); });
}

}  // namespace callsign::driver
