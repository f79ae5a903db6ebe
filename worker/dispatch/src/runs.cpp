#include "runs.hpp"

#include "wire/rows.hpp"

namespace callsign::worker::dispatch {
namespace {

/// Several times what a driver means a run to take.
constexpr std::chrono::milliseconds longest_run{4};

void tell_progress(Tables& tables, const Driver& driver, wire::RunProgress&& progress) {
  if (!driver.gone) {
    tables.effects.send(driver.id, std::move(progress));
  }
}

void keep_rows(Tables& tables, const Driver& driver, wire::Call& call, std::uint32_t kept) {
  if (kept < call.rows) {
    call.rows = kept;
    tell_progress(tables, driver, {call.attempt, 0, kept});
  }
}

}  // namespace

void accept_run(Tables& tables, const Driver& driver, const Function& function, wire::Call& call) {
  if (!function.is_plain || call.rank || call.arguments.is_large() || !call.checkpoint.empty() ||
      !call.inputs.empty() ||
      wire::bytes_of_rows(call.arguments.piece(0).bytes(), call.rows) != call.arguments.size()) {
    throw BadMessage("a run has more than the small arguments of a plain function");
  }
  // These count or measure an executor's calls.
  if (tables.settings.max_calls > 0 || call.fresh_process ||
      call.resources.contains(memory_resource)) {
    keep_rows(tables, driver, call, 1);
  }
}

void rows_ended(Tables& tables, Job& job, const Report& report, wire::Payload&& results) {
  if (report.rows >= job.call.rows) {
    throw BadMessage("an executor reported on more rows than it had");
  }
  job.call.rows -= report.rows;
  job.call.rows_done += report.rows;
  job.row_since = tables.now;
  job.function().estimate.observe(report.run.time / report.rows);
  tables.stats.count_rows(job, report.rows, report.run.time, tables.now);
  tell_progress(
      tables, *job.driver,
      {job.call.attempt, report.rows, job.call.rows, std::move(results), report.run.time});
}

void isolate_row(Tables& tables, Executor& executor) {
  if (!executor.jobs.empty()) {
    Job& job = executor.jobs.front();
    keep_rows(tables, *job.driver, job.call, 1);
  }
}

bool shorten_slow_runs(Tables& tables) {
  bool has_run = false;
  for (auto& [id, executor] : tables.executors.all()) {
    if (executor.jobs.empty() || executor.jobs.front().call.rows <= 1) {
      continue;
    }
    Job& job = executor.jobs.front();
    if (tables.now - executor.head_since > longest_run) {
      const std::uint32_t unclaimed = tables.effects.revoke_rows(id, job.ticket);
      keep_rows(tables, *job.driver, job.call,
                job.call.rows - std::min(unclaimed, job.call.rows - 1));
    }
    has_run = has_run || job.call.rows > 1;
  }
  return has_run;
}

}  // namespace callsign::worker::dispatch
