#include "dashboard/cluster_view.hpp"

#include "text/utf8.hpp"
#include "watch/job_rows.hpp"
#include "watch/tables.hpp"

namespace callsign::cli {
namespace {

constexpr std::chrono::minutes history_length{10};

std::vector<Row> function_rows(const Survey& survey, const std::vector<FunctionInfo>& functions) {
  std::vector<Row> rows{
      {"signature", "module", "build", "workers", "succeeded", "failed", "mean run", "compiles"}};
  for (const FunctionInfo& function : functions) {
    Tally tally;
    for (const std::string& worker : function.workers) {
      if (survey.tallies.contains(worker) && survey.tallies.at(worker).contains(function.name)) {
        tally.add(survey.tallies.at(worker).at(function.name));
      }
    }
    const auto runs = static_cast<double>(tally.run.count());
    rows.push_back({function.signature, function.module, function.build.substr(0, 12),
                    std::to_string(function.workers.size()), std::to_string(tally.succeeded),
                    std::to_string(tally.failed),
                    runs > 0 ? describe_seconds(tally.run.seconds / runs) : "-",
                    function.is_kernel ? std::to_string(tally.compiled) : "-"});
  }
  return rows;
}

}  // namespace

void ClusterView::add_to_history(const Survey& survey, Time now) {
  const double seconds = Seconds(now - surveyed_at_.value_or(now)).count();
  Tally change;
  std::map<std::string, Tally> totals;
  for (const Value& worker : survey.workers) {
    const auto id = worker.at("id").as<std::string>();
    if (!survey.tallies.contains(id)) {
      continue;
    }
    for (const auto& [function, tally] : survey.tallies.at(id)) {
      totals[id].add(tally);
    }
    totals.try_emplace(id);
    // Skip the first totals of a worker that was already running: their time span is unknown.
    if (totals_.contains(id) || worker.at("uptime_seconds").as<double>() < 2 * seconds) {
      change.add(totals[id]);
      change.add(totals_[id], -1);
    }
  }
  totals_ = std::move(totals);
  if (std::exchange(surveyed_at_, now)) {
    const auto quantile = [&](double share) {
      return change.latency.count() > 0 ? Value(change.latency.quantile(share)) : Value();
    };
    history_.emplace_back(now, Dict{{"succeeded", static_cast<double>(change.succeeded) / seconds},
                                    {"failed", static_cast<double>(change.failed) / seconds},
                                    {"median", quantile(0.5)},
                                    {"slowest", quantile(0.99)}});
  }
  while (!history_.empty() && now - history_.front().first > history_length) {
    history_.pop_front();
  }
}

Dict ClusterView::update(const Survey& survey, const std::vector<FunctionInfo>& functions,
                         const std::vector<Dict>& jobs, const std::string& problem) {
  const Time now = Clock::now();
  add_to_history(survey, now);
  List history;
  for (auto [time, point] : history_) {
    point.set("age", Seconds(now - time).count());
    history.emplace_back(std::move(point));
  }
  return {{"name", mend_utf8(name_)},
          {"problem", mend_utf8(problem)},
          {"headline", headline(survey)},
          {"history", std::move(history)},
          {"workers", to_value(worker_rows(survey))},
          {"running", to_value(running_rows(survey))},
          {"waiting", to_value(waiting_rows(survey))},
          {"jobs", to_value(job_rows({jobs.rbegin(), jobs.rend()}))},
          {"functions", to_value(function_rows(survey, functions))},
          {"failures", survey.failures}};
}

}  // namespace callsign::cli
