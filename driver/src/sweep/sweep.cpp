#include "sweep/sweep.hpp"

#include "cluster/core.hpp"
#include "files/reference.hpp"
#include "signature/check.hpp"
#include "text/wording.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace callsign::driver {
namespace {

/// Workers come and go during a sweep.
constexpr std::chrono::milliseconds recount_interval{250};

/// Turns a trial's parameters into the function's arguments.
class Binder {
 public:
  Binder(const SweepFile& file, const Signature& signature, const Dict& inputs)
      : file_(file), signature_(signature), inputs_(inputs) {
    const auto is_config = [](const Axis& axis) { return axis.path.front() == "config"; };
    gathers_rest_ = signature.find_parameter("config") != nullptr &&
                    inputs.find("config") == nullptr &&
                    std::none_of(file.grid.axes().begin(), file.grid.axes().end(), is_config);
  }

  List bind(const Dict& parameters) const {
    Dict keywords;
    Dict rest;
    for (const Dict* source : {&inputs_, &parameters}) {
      for (const auto& [name, value] : *source) {
        const bool taken = signature_.find_parameter(std::get<std::string>(name)) != nullptr;
        (taken || !gathers_rest_ ? keywords : rest).set(name, value);
      }
    }
    if (gathers_rest_) {
      keywords.set("config", std::move(rest));
    }
    return arrange_arguments(signature_, {}, keywords);
  }

  /// Tries each listed value, and the ends of each range, before any trial starts.
  void check_all() const {
    const std::vector<std::string>& fields = signature_.result.fields;
    if (file_.metric && !fields.empty() &&
        std::count(fields.begin(), fields.end(), file_.metric->name) == 0) {
      throw SignatureMismatch(fmt::format("{}{} returns no metric {}, only: {}",
                                          file_.place(file_.metric->line), signature_.name,
                                          file_.metric->name, join(fields)));
    }
    for (const Axis& axis : file_.grid.axes()) {
      if (inputs_.find(axis.path.front()) != nullptr) {
        throw BadFile(file_.place(axis.line) + axis.path.front() +
                      " is both an input and a parameter");
      }
    }
    for (const Axis& axis : file_.grid.axes()) {
      const std::uint64_t step = axis.is_range ? std::max<std::uint64_t>(axis.size - 1, 1) : 1;
      for (std::uint64_t turn = 0; turn <= (axis.size - 1) / step; ++turn) {
        check(file_.grid.first_point_with(axis, turn * step));
      }
    }
  }

 private:
  void check(const Dict& parameters) const {
    try {
      List arguments = bind(parameters);
      check_arguments(signature_, arguments);
    } catch (const SignatureMismatch& error) {
      throw SignatureMismatch(place_of(error.what()) + error.what());
    }
  }

  /// The place of the input or parameter that a mismatch is about.
  std::string place_of(std::string_view message) const {
    message.remove_prefix(message.find('\n'));
    const auto is_about = [&](const std::string& name) {
      const auto follows = [&](std::string_view lead) {
        const std::string start = fmt::format("\n  {} {}", lead, name);
        return message.starts_with(start) &&
               (message.size() == start.size() ||
                std::string_view(":;[").find(message[start.size()]) != std::string_view::npos);
      };
      return follows("argument") || follows("it has no parameter");
    };
    for (const SweepInput& input : file_.inputs) {
      if (is_about(input.name)) {
        return file_.place(input.line);
      }
    }
    for (const Axis& axis : file_.grid.axes()) {
      if (is_about(axis.path.front())) {
        return file_.place(axis.line);
      }
    }
    return file_.path.string() + ": ";
  }

  const SweepFile& file_;
  const Signature& signature_;
  const Dict& inputs_;
  bool gathers_rest_;
};

double metric_of(const Value& result, const Metric& metric) {
  const auto* dict = result.get_if<Dict>();
  const Value* found = dict != nullptr ? dict->find(metric.name) : &result;
  if (found == nullptr) {
    std::vector<std::string> keys;
    for (const Dict::Entry& entry : *dict) {
      keys.push_back(detail::quote_key(entry.first));
    }
    throw SignatureMismatch(
        fmt::format("the result has no metric \"{}\"; its keys are: {}", metric.name, join(keys)));
  }
  const std::optional<Value> number = fit_scalar(*found, DType::f64);
  if (!number) {
    throw SignatureMismatch(
        fmt::format("the metric {} must be a number, not {}", metric.name, found->describe()));
  }
  if (!std::isfinite(number->as<double>())) {
    throw TaskFailed(fmt::format("the metric {} is {}", metric.name, number->as<double>()));
  }
  return number->as<double>();
}

void conclude(Trial& trial, const Future<Value>& future, const std::optional<Metric>& metric) {
  try {
    trial.record = future.record();
    trial.result = future.get();
    trial.value = metric ? std::optional(metric_of(trial.result, *metric)) : std::nullopt;
  } catch (const Error& error) {
    trial.error = describe(error);
  }
}

/// The earlier trial wins a tie, so that the order of finishing doesn't matter.
bool beats(const Trial& trial, const std::optional<Trial>& best, const Metric& metric) {
  return trial.value && (!best || metric.is_better(*trial.value, *best->value) ||
                         (trial.value == best->value && trial.number < best->number));
}

/// Enough to keep every CPU busy, and few enough that a huge grid is never written out, and that
/// little more runs once the target is reached.
std::size_t trials_in_flight(const Cluster& cluster) {
  std::size_t cpus = 0;
  for (const WorkerInfo& worker : cluster.workers()) {
    cpus += static_cast<std::size_t>(worker.cpus);
  }
  return 2 * std::max<std::size_t>(cpus, 1);
}

}  // namespace

Dict load_inputs(const SweepFile& file) {
  Dict inputs;
  for (const SweepInput& input : file.inputs) {
    const auto* text = input.value.get_if<std::string>();
    try {
      const bool names_file = text != nullptr && text->starts_with('@');
      inputs.set(input.name, names_file
                                 ? files::load_reference(text->substr(1), file.path.parent_path())
                                 : input.value);
    } catch (const BadFile& error) {
      throw BadFile(file.place(input.line) + error.what());
    }
  }
  return inputs;
}

SweepOutcome run_sweep(
    const Cluster& cluster, const SweepFile& file, const Dict& inputs,
    const std::atomic<bool>& interrupted,
    const std::function<void(const Trial&, const std::optional<Trial>&)>& on_trial) {
  const Signature& signature = detail::Core::of(cluster).pin(file.function).signature;
  Binder(file, signature, inputs).check_all();
  const Cluster runner = cluster.options(file.options);
  Dict shared_inputs;
  for (const auto& [name, value] : inputs) {
    shared_inputs.set(name, detail::Core::of(cluster).share(value, false));
  }
  const Binder binder(file, signature, shared_inputs);

  SweepOutcome outcome;
  std::map<std::size_t, Future<Value>> running;
  detail::CompletionQueue ended;
  const auto record = [&](Trial& trial) {
    if (file.metric && beats(trial, outcome.best, *file.metric)) {
      outcome.best = trial;
    }
    on_trial(trial, outcome.best);
  };
  const auto wants_more = [&] {
    const bool reached = outcome.best && file.metric->target &&
                         !file.metric->is_better(*file.metric->target, *outcome.best->value);
    return !reached && !interrupted && outcome.trials.size() < file.trial_count();
  };
  std::size_t limit = 0;
  Time counted_at{};
  while (wants_more() || !running.empty()) {
    if (Clock::now() - counted_at >= recount_interval) {
      limit = trials_in_flight(cluster);
      counted_at = Clock::now();
    }
    for (auto trial = running.begin(); interrupted && trial != running.end(); ++trial) {
      trial->second.cancel();
    }
    if (wants_more() && running.size() < limit) {
      const std::size_t number = outcome.trials.size();
      Trial& trial = outcome.trials.emplace_back(Trial{number, file.grid.point(number)});
      try {
        ended.watch(
            running
                .emplace(number, runner.submit_with(file.function, {binder.bind(trial.parameters)}))
                .first->second,
            number);
      } catch (const SignatureMismatch& error) {
        trial.error = describe(error);
        record(trial);
      }
    } else if (const std::optional<std::size_t> number = ended.next(recount_interval)) {
      conclude(outcome.trials[*number], running.extract(*number).mapped(), file.metric);
      record(outcome.trials[*number]);
    }
  }
  return outcome;
}

}  // namespace callsign::driver
