#include "report/report.hpp"

#include "page_files.hpp"
#include "search/importance.hpp"
#include "study/table.hpp"
#include "text/json.hpp"
#include "text/utf8.hpp"
#include "text/wording.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace callsign::cli {
namespace {

constexpr std::size_t most_curves = 300;
constexpr std::size_t most_curve_points = 200;

/// Returns the leaders' learning curves and an evenly spaced sample of the others.
List curves_of(const driver::StudyContents& contents, const std::string& name,
               const std::set<std::uint64_t>& leaders) {
  List curves;
  std::size_t trials_seen = 0;
  for (const auto& [trial, reports] : contents.reports) {
    if (trials_seen++ % (1 + contents.reports.size() / most_curves) != 0 &&
        !leaders.contains(trial)) {
      continue;
    }
    List points;
    // A trial that continues another starts where that one ended.
    const std::optional<std::uint64_t> parent =
        trial < contents.entries.size() ? contents.entries[trial].trial.parent : std::nullopt;
    if (const auto before = parent ? contents.reports.find(*parent) : contents.reports.end();
        before != contents.reports.end() && !before->second.empty() &&
        before->second.rbegin()->second.contains(name)) {
      points.emplace_back(
          List{before->second.rbegin()->first, before->second.rbegin()->second.at(name)});
    }
    std::size_t steps_seen = 0;
    for (const auto& [step, metrics] : reports) {
      if (metrics.contains(name)) {
        // Thin the curve by replacing its last point, so that the final step is always kept.
        if (points.size() > 1 && ++steps_seen % (1 + reports.size() / most_curve_points) != 0) {
          points.pop_back();
        }
        points.emplace_back(List{step, metrics.at(name)});
      }
    }
    curves.emplace_back(Dict{{"trial", trial}, {"points", std::move(points)}});
  }
  return curves;
}

/// -1 if the table has none.
Index fact_column(const driver::StudyTable& table, std::string_view name) {
  const auto found =
      std::ranges::find_if(table.facts, [&](const auto& fact) { return fact.second == name; });
  return found != table.facts.end() ? static_cast<Index>(found->first) : -1;
}

std::string describe_aims(const driver::SweepFile& file) {
  Words aims;
  for (const driver::Metric& metric : file.metrics) {
    aims.push_back((metric.maximize ? "maximize " : "minimize ") + metric.name);
  }
  for (const driver::Bound& bound : file.bounds) {
    aims.push_back(
        fmt::format("{} at {} {}", bound.name, bound.is_least ? "least" : "most", bound.limit));
  }
  return join(aims);
}

}  // namespace

Dict plots_of(const std::filesystem::path& directory) {
  const Study study = Study::open(directory);
  driver::StudyState& state = driver::StudyState::of(study);
  const driver::SweepFile& file = state.file();
  driver::StudyTable table = driver::tabulate(state);
  List columns;
  for (const auto& [name, kind] : table.columns) {
    constexpr std::array kinds{"fact", "parameter", "metric", "scalar", "statistic"};
    columns.emplace_back(Dict{{"name", name}, {"kind", kinds.at(static_cast<std::size_t>(kind))}});
  }
  const std::optional<Trial> best = state.best();
  Dict plots{{"title", mend_utf8(std::filesystem::canonical(directory).filename().string())},
             {"function", file.function},
             {"maximize", file.has_metric() && file.metric().maximize},
             {"aims", describe_aims(file)},
             {"repeats", file.repeats},
             {"feasible", fact_column(table, "feasible")},
             {"member", fact_column(table, "member")},
             {"best", best ? Value(Dict{{"trial", best->number}, {"value", to_value(best->value)}})
                           : Value()},
             {"columns", std::move(columns)},
             {"rows", List(table.rows.begin(), table.rows.end())}};
  state.inspect([&](const driver::StudyContents& contents, const driver::Standings& standings) {
    const std::vector<double> shares = file.has_metric()
                                           ? driver::importances(file.space, standings.history())
                                           : std::vector<double>();
    List importances;
    for (const std::size_t index :
         shares.empty() ? std::vector<std::size_t>() : file.space.searched()) {
      importances.emplace_back(List{file.space.dimensions[index].name(), shares[index]});
    }
    std::string curve_name = file.has_metric() ? file.metric().name : "";
    if (!file.has_metric() && !contents.reports.empty() &&
        !contents.reports.begin()->second.empty()) {
      const auto& first_report = contents.reports.begin()->second.begin()->second;
      curve_name = first_report.empty() ? "" : first_report.begin()->first;
    }
    plots.set("importances", std::move(importances));
    plots.set("curve_name", curve_name);
    const std::vector<std::uint64_t> front = numbers_of(standings.front());
    std::set<std::uint64_t> leaders(front.begin(), front.end());
    List lineage;
    for (const Trial& trial :
         best&& file.population ? contents.lineage_of(best->number) : std::vector<Trial>()) {
      leaders.insert(trial.number);
      lineage.emplace_back(Dict{{"trial", trial.number},
                                {"first", trial.reports.begin()->first},
                                {"last", trial.reports.rbegin()->first}});
    }
    plots.set("front", to_value(front));
    plots.set("lineage", std::move(lineage));
    plots.set("curves", curves_of(contents, curve_name, leaders));
  });
  return plots;
}

std::string study_as_html(const std::filesystem::path& directory) {
  // All user text is in this JSON, with `<` escaped. The script puts it in text nodes.
  std::string data;
  for (const char letter : to_json(plots_of(directory))) {
    data += letter == '<' ? "\\u003c" : std::string(1, letter);
  }
  return fmt::format(R"html(<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'">
<title>Callsign study</title>
<style>{}</style>
<main></main>
<script type="application/json" id="study">{}</script>
<script>{}{}
drawStudy(document.querySelector("main"), JSON.parse(document.getElementById("study").textContent));
</script>
</html>
)html",
                     page_css, data, drawing_js, study_js);
}

}  // namespace callsign::cli
