#include "running.hpp"

#include "actors.hpp"
#include "jobs.hpp"
#include "runs.hpp"
#include "text/wording.hpp"

#include <fmt/core.h>

namespace callsign::worker::dispatch {
namespace {

/// A task that was taken for a short one and runs this long must not hold up those behind it.
constexpr std::chrono::milliseconds overrun{10};
constexpr std::chrono::seconds pause_time{1};

void count_run(Tables& tables, const Job& job, Time started, const wire::RunFacts& run) {
  WorkerStats::count_run(job, run, tables.now);
  if (job.driver->wants_timings && !job.driver->gone) {
    tables.effects.send(job.driver->id,
                        wire::Timing{job.call.attempt, static_cast<std::uint64_t>(job.executor->id),
                                     job.arrived, started, run});
  }
}

/// For a stopped job that runs on. Its future settles now, and its CPUs go to other jobs.
void linger(Tables& tables, Job& job) {
  Executor& executor = *job.executor;
  Driver& driver = *job.driver;
  tables.accounts.free_cpus(job, tables.now);
  const bool has_freed = executor.freed_cpus > 0;
  const bool has_noticed = tables.effects.has_noticed(executor.id, job.ticket);
  std::optional<wire::Lingering>& told = job.stop->told;
  if (driver.gone || (told && told->freed_cpus == has_freed && told->noticed == has_noticed)) {
    return;
  }
  const std::string output = job.call.trial != 0 ? tables.effects.recent_output(executor.id) : "";
  const wire::Failure failed = failure(
      tables, job, job.stop->kind,
      job.stop->reason + (output.empty() ? "" : std::string(wire::output_heading) + output));
  told = wire::Lingering{failed.attempt, failed.kind, failed.message, has_freed, has_noticed};
  tables.effects.send(driver.id, *told);
}

void pass_on(Tables& tables, Job& job, Report::Kind kind, wire::Payload payload) {
  const wire::Attempt attempt = job.call.attempt;
  wire::Message message = wire::Prepared{attempt};
  if (kind == Report::Kind::item) {
    ++job.untaken_items;
    tables.accounts.set_paused(job, false, tables.now);
    message = wire::Item{attempt, std::move(payload)};
  } else if (kind == Report::Kind::checkpoint || kind == Report::Kind::folder_update) {
    message = wire::Checkpoint{attempt, std::move(payload), kind == Report::Kind::folder_update};
  } else if (kind == Report::Kind::metrics) {
    message = wire::Metrics{attempt, std::move(payload)};
  } else if (kind == Report::Kind::output) {
    message = wire::Output{attempt, std::move(payload)};
  } else {
    tables.variants.add(job.call.variant);
  }
  const bool is_wanted =
      !job.stop || kind == Report::Kind::output || kind == Report::Kind::prepared;
  if (is_wanted && !job.driver->gone) {
    tables.effects.send(job.driver->id, std::move(message));
  }
}

void ended(Tables& tables, Jobs::iterator job, const Report& report, wire::Payload&& payload) {
  const wire::Attempt attempt = job->call.attempt;
  const bool succeeded = report.kind == Report::Kind::result;
  job->function().tally->succeeded += succeeded && !job->stop ? 1 : 0;
  if (succeeded && job->function().role == Role::constructor) {
    start_actor(tables, *job->executor);
  } else if (job->stop) {
    finish(tables, job, failure(tables, *job, job->stop->kind, job->stop->reason));
  } else if (succeeded && job->call.result_name && payload.is_large() && !tables.draining()) {
    tables.store.keep_result(job->driver->id, job->call.result_name,
                             {attempt, std::move(payload), report.run});
    forget(tables, job);
  } else if (succeeded) {
    finish(tables, job, wire::Result{attempt, std::move(payload), report.run});
  } else if (report.kind == Report::Kind::handed_back) {
    finish(tables, job, wire::Returned{attempt, true});
  } else {
    const os::Buffer both = payload.contiguous();
    const std::string_view text = os::as_text(both.bytes());
    const std::size_t end =
        text.size() -
        std::min<std::size_t>({text.size(), report.exception_bytes, bounds::max_exception_bytes});
    finish(tables, job,
           wire::Failure{attempt, report.error, std::string(text.substr(0, end)),
                         std::string(text.substr(end))});
  }
}

}  // namespace

void on_report(Tables& tables, Executor& executor, const Report& report, wire::Payload&& payload) {
  if (report.kind == Report::Kind::ready) {
    executor.ready = true;
    executor.head_since = tables.now;
    return;
  }
  if (executor.jobs.empty()) {
    throw BadMessage("an executor reported on no task");
  }
  if (!std::exchange(executor.has_run, true)) {
    executor.image->load_failures = 0;
  }
  const auto job = executor.jobs.begin();
  if (report.kind == Report::Kind::rows) {
    return rows_ended(tables, *job, report, std::move(payload));
  }
  isolate_row(tables, executor);
  if (report.is_interim()) {
    return pass_on(tables, *job, report.kind, std::move(payload));
  }
  job->function().estimate.observe(report.run.time - report.run.kernel_time);
  tables.stats.count_finished();
  count_run(tables, *job, report.started, report.run);
  if (!report.run.arguments_free) {
    job->call.arguments.mark_not_reusable();
  }
  ended(tables, job, report, std::move(payload));
  if (report.run.time > overrun) {
    take_back_newest(tables, executor, 1);
  }
}

void on_exit(Tables& tables, Executor& executor, const std::string& how) {
  const bool killed_by_us = std::exchange(executor.dying, true);
  const bool had_jobs = !executor.jobs.empty();
  // A rank has given up its place to this executor, so it can't wait for another.
  take_back_newest(tables, executor, had_jobs && executor.jobs.front().reservation ? 1 : 0);
  isolate_row(tables, executor);
  Image& image = *executor.image;
  if (!executor.jobs.empty()) {
    image.load_failures = 0;
    count_run(tables, executor.jobs.front(), executor.head_since,
              {tables.now - executor.head_since});
  } else if (!killed_by_us && !executor.has_run && (had_jobs || !executor.ready)) {
    tables.executors.count_load_failure(image);
  }
  if (!executor.actor.empty()) {
    end_actor(tables, executor, how, killed_by_us);
  }
  while (!executor.jobs.empty()) {
    const auto job = executor.jobs.begin();
    job->call.arguments.mark_not_reusable();  // A child of the executor may still map them.
    if (job->stop) {
      const std::size_t output = job->call.trial != 0 ? how.find(wire::output_heading) : how.size();
      finish(tables, job,
             failure(tables, *job, job->stop->kind,
                     job->stop->reason + how.substr(std::min(output, how.size()))));
    } else if (killed_by_us) {
      finish(tables, job, wire::Returned{job->call.attempt, true});
    } else {
      finish(tables, job,
             failure(tables, *job, ErrorKind::task_crashed, "crashed: its process " + how));
    }
  }
  tables.executors.erase(executor);
}

void supervise(Tables& tables, Executor& executor) {
  const Duration running = tables.now - executor.head_since;
  if (running > overrun) {
    take_back_newest(tables, executor, 1);
  }
  Job& job = executor.jobs.front();
  if (job.untaken_items > 0 && job.host == nullptr &&
      tables.now - job.item_moved_at >= pause_time) {
    tables.accounts.set_paused(job, true, tables.now);
  }
  const wire::Call& call = job.call;
  const std::uint64_t memory_limit = amount_of(call.resources, memory_resource);
  if (executor.ready && call.run_timeout.count() > 0 && call.rows <= 1 &&
      std::min(running, tables.now - job.row_since) > call.run_timeout) {
    stop(tables, job, ErrorKind::task_timeout,
         "ran longer than its run_timeout of " + describe_duration(call.run_timeout), call.grace);
  }
  if (const std::uint64_t used = executor.ready && memory_limit > 0
                                     ? tables.effects.memory_bytes(executor.id, job.ticket)
                                     : 0;
      used > memory_limit) {
    stop(tables, job, ErrorKind::limit_exceeded,
         fmt::format("used {} of memory, over its limit of {}", describe_bytes(used),
                     describe_bytes(memory_limit)),
         {});
  }
  const bool out_of_time = (job.stop && tables.now >= job.stop->kill_at) ||
                           tables.now >= job.save_by ||
                           (tables.draining() && tables.now >= *tables.drain_deadline);
  // With more than one job left, the first has ended and its report is on its way.
  if (out_of_time && executor.jobs.size() == 1) {
    tables.executors.kill(executor);
  } else if (job.stop && tables.now >= job.stop->lingers_at && executor.jobs.size() == 1) {
    linger(tables, job);
  }
}

}  // namespace callsign::worker::dispatch
