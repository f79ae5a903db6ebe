#include "report/report.hpp"

#include "study/table.hpp"
#include "sweep/progress.hpp"
#include "terminal/table.hpp"
#include "text/json.hpp"
#include "text/wording.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace callsign::cli {
namespace {

using driver::StudyState;
using driver::StudyTable;
using Kind = StudyTable::Column::Kind;

constexpr std::size_t failures_shown = 3;
constexpr std::size_t scalars_shown = 6;

std::map<std::string, std::size_t> count_kernels(const std::vector<Trial>& trials) {
  std::map<std::string, std::size_t> counts{{"compiled", 0}, {"disk", 0}, {"memory", 0}};
  for (const Trial& trial : trials) {
    if (trial.record.kernel != KernelOrigin::none) {
      ++counts[driver::name_of(trial.record.kernel)];
    }
  }
  return counts;
}

/// With repeats, each row shows a point of the search space rather than one trial.
std::vector<std::size_t> columns_to_show(const StudyTable& table, bool has_repeats) {
  std::vector<std::size_t> shown;
  std::size_t scalars = 0;
  for (std::size_t at = 0; at < table.columns.size(); ++at) {
    const Kind kind = table.columns[at].kind;
    const bool is_empty =
        std::ranges::all_of(table.rows, [&](const List& row) { return row[at].is_none(); });
    const bool is_wanted =
        has_repeats
            ? table.is_fact(at, "point") || table.is_fact(at, "complete_repeats") ||
                  table.is_fact(at, "front") || kind == Kind::parameter || kind == Kind::statistic
            : kind != Kind::fact ||
                  !(table.is_fact(at, "seed") || table.is_fact(at, "error") || is_empty);
    if (is_wanted &&
        ((kind != Kind::scalar && kind != Kind::statistic) || ++scalars <= scalars_shown)) {
      shown.push_back(at);
    }
  }
  return shown;
}

void print_trials(StudyState& state) {
  const std::size_t repeats = state.file().repeats;
  const StudyTable table = driver::tabulate(state);
  std::vector<Row> rows(1 + (table.rows.size() + repeats - 1) / repeats);
  for (const std::size_t column : columns_to_show(table, repeats > 1)) {
    const bool is_time = table.is_fact(column, "seconds");
    rows[0].push_back(table.columns[column].name);
    for (std::size_t row = 1; row < rows.size(); ++row) {
      const Value& value = table.rows[(row - 1) * repeats][column];
      rows[row].push_back(
          value.is_none() ? "-"
                          : (is_time ? fmt::format("{:.2f}", value.as<double>()) : cell(value)));
    }
  }
  if (!table.rows.empty()) {
    print_table(rows);
    print_line("");
  }
}

void print_front(const Study& study) {
  const driver::SweepFile& file = StudyState::of(study).file();
  const std::vector<Trial> front = study.front();
  if (!front.empty()) {
    print_line(fmt::format("the Pareto front has {}:", counted(front.size(), "trial")));
  }
  for (const Trial& trial : front) {
    print_line(
        printable(fmt::format("  {}, in trial {}: {}", driver::describe_values(file, trial),
                              trial.number, driver::describe_params(file.space, trial.params))));
  }
}

void print_schedule(StudyState& state, const Trial& best) {
  std::vector<Trial> lineage;
  state.inspect([&](const driver::StudyContents& contents, const driver::Standings& /*standings*/) {
    lineage = contents.lineage_of(best.number);
  });
  std::string before;
  for (const Trial& trial : lineage) {
    const std::string params = driver::describe_params(state.file().space, trial.params);
    if (std::exchange(before, params) != params) {
      print_line(
          printable(fmt::format("  from step {}: {}", trial.reports.begin()->first, params)));
    }
  }
}

}  // namespace

std::vector<std::uint64_t> numbers_of(const std::vector<Trial>& trials) {
  std::vector<std::uint64_t> numbers(trials.size());
  std::ranges::transform(trials, numbers.begin(), &Trial::number);
  return numbers;
}

void print_summary(const Study& study) {
  StudyState& state = StudyState::of(study);
  const driver::SweepFile& file = state.file();
  const std::vector<Trial> trials = study.trials();
  print_trials(state);
  std::map<TrialState, std::size_t> counts;
  for (const Trial& trial : trials) {
    if (++counts[trial.state] <= failures_shown && trial.state == TrialState::failed) {
      print_line(printable(
          fmt::format("trial {} failed: {}\n", trial.number, driver::describe_failure(trial))));
    }
  }
  Words states;
  for (const auto& [ending, count] : counts) {
    states.push_back(fmt::format("{} {}", count, driver::name_of(ending)));
  }
  print_line(
      counted(trials.size(), "trial") + (states.empty() ? "" : ": " + join(states)) +
      (counts.contains(TrialState::failed) ? "; --retry-failed runs the failed ones again" : ""));
  if (const std::optional<Trial> best = state.best()) {
    const std::string where = best->standard_error
                                  ? fmt::format(" ± {}, at point {}", cell(*best->standard_error),
                                                best->number / file.repeats)
                                  : fmt::format(", in trial {}", best->number);
    print_line(
        printable(fmt::format("best {} {}{}: {}", file.metric().name, cell(to_value(best->value)),
                              where, driver::describe_params(file.space, best->params))));
    if (file.population) {
      print_schedule(state, *best);
    }
  }
  if (file.metrics.size() > 1) {
    print_front(study);
  }
  if (!file.bounds.empty() && counts.contains(TrialState::complete) && study.front().empty()) {
    print_line("no complete trial is within the constraints");
  }
  if (auto kernels = count_kernels(trials);
      kernels["compiled"] + kernels["disk"] + kernels["memory"] > 0) {
    print_line(fmt::format("kernels: {} compiled, {} found in the cache ({} on disk, {} in memory)",
                           kernels["compiled"], kernels["disk"] + kernels["memory"],
                           kernels["disk"], kernels["memory"]));
  }
}

std::string study_as_json(const Study& study) {
  StudyState& state = StudyState::of(study);
  const std::vector<Trial> trials = study.trials();
  const StudyTable table = state.file().repeats > 1 ? driver::tabulate(state) : StudyTable();
  const auto describe = [&](const Trial& trial) {
    Dict fields = driver::describe_trial(trial);
    fields.set("result", study.result(trial.number));
    for (std::size_t at = 0; at < table.columns.size(); ++at) {
      if (table.columns[at].kind == Kind::statistic || table.is_fact(at, "point")) {
        fields.set(table.columns[at].name, table.rows[trial.number][at]);
      }
    }
    return to_json(fields);
  };
  std::string text = R"({"trials": [)";
  for (const Trial& trial : trials) {
    text += (trial.number > 0 ? ", " : "") + describe(trial);
  }
  const std::optional<Trial> best = state.best();
  return text + fmt::format(R"(], "best": {}, "front": {}, "kernels": {}}})",
                            best ? describe(*best) : "null",
                            to_json(to_value(numbers_of(study.front()))),
                            to_json(to_value(count_kernels(trials))));
}

}  // namespace callsign::cli
