// What the Dispatcher tells people: of `callsign status`, the dashboard and timelines.
#include "node/dispatcher.hpp"

#include "text/utf8.hpp"
#include "text/wording.hpp"

#include <fmt/core.h>

namespace callsign::worker {
namespace {

double in_seconds(Duration time) { return std::chrono::duration<double>(time).count(); }

}  // namespace

void Dispatcher::count_run(const Job& job, Time started, const wire::RunFacts& run) {
  Tally& tally = *job.function().tally;
  tally.compiled += run.kernel == wire::KernelOrigin::compiled ? 1 : 0;
  tally.loaded += run.kernel == wire::KernelOrigin::disk ? 1 : 0;
  tally.run.add(run.time);
  // The clock is read once for a batch of reports, perhaps before this one was made.
  tally.latency.add(std::max(now_ - job.arrived, run.time));
  if (job.driver->wants_timings && !job.driver->gone) {
    effects_.send(job.driver->id,
                  wire::Timing{job.call.attempt, static_cast<std::uint64_t>(job.executor->id),
                               job.arrived, started, run});
  }
}

void Dispatcher::count_failure(const Job& job, const wire::Failure& failure) {
  if (failure.kind == ErrorKind::cancelled) {
    return;
  }
  // A living actor's attempt was counted when it was built.
  job.function().tally->failed += job.is_living_actor ? 0 : 1;
  Dict described = describe_job(job, now_);
  described.set("error", detail::error_name(failure.kind));
  described.set("message", mend_utf8(abridge(failure.message, 8 * kibibyte)));
  failures_.emplace_back(now_, std::move(described));
  if (failures_.size() > bounds::max_kept_failures) {
    failures_.pop_front();
  }
}

std::optional<Dispatcher::Owner> Dispatcher::owner_of_output(ExecutorId id) const {
  const auto found = executors_.find(id);
  if (found == executors_.end() || !found->second.ready) {
    return std::nullopt;
  }
  const Jobs& jobs = found->second.jobs.empty() ? found->second.actor : found->second.jobs;
  if (jobs.empty()) {
    return std::nullopt;
  }
  const Job& job = jobs.front();
  const bool is_trial = job.call.trial != 0;
  return Owner{
      job.driver->id,
      fmt::format(
          "{} {} {}", abridge(job.function().name, 128), is_trial ? "trial" : "task",
          is_trial ? job.call.trial - 1 : static_cast<std::uint64_t>(job.call.attempt.task))};
}

Dict Dispatcher::describe_job(const Job& job, Time since) const {
  return {{"function", job.function().name},
          {"task", static_cast<std::int64_t>(job.call.attempt.task)},
          {"trial", job.call.trial != 0 ? Value(job.call.trial - 1) : Value()},
          {"attempt", job.call.attempt.number},
          {"driver", job.driver->name},
          {"seconds", in_seconds(now_ - since)}};
}

List Dispatcher::running() const {
  List all;
  const auto add = [&](const Job& job, Time since, const char* state) {
    Dict task = describe_job(job, since);
    task.set("state", job.stop ? "stopping" : state);
    task.set("holds",
             job.host != nullptr ? "its actor" : describe(job.call.cpus, job.call.resources));
    all.emplace_back(std::move(task));
  };
  for (const auto& [id, executor] : executors_) {
    for (const Job& actor : executor.actor) {
      add(actor, actor.arrived, "actor");
    }
    if (!executor.jobs.empty()) {
      const Job& job = executor.jobs.front();
      add(job, executor.head_since,
          !executor.ready ? "loading modules"
          : job.is_paused ? "stream is unread"
                          : "running");
    }
  }
  return all;
}

std::string Dispatcher::awaited_by(const Job& job) const {
  if (job.host != nullptr) {
    return "its actor's earlier calls";
  }
  if (job.executor != nullptr) {
    return "the short tasks ahead of it";
  }
  if (effects_.unsent_bytes(job.driver->id) >= bounds::max_unsent_result_bytes) {
    return "its driver to take in earlier results";
  }
  const std::string needs = describe(job.call.cpus, job.call.resources);
  if (!beside_actors_.outfit_for(job.call)) {
    return needs + held_by_actors;
  }
  return free_.outfit_for(job.call) ? "an older task to get its room, or an executor to start"
                                    : needs + held_by_tasks;
}

List Dispatcher::waiting() const {
  List all;
  for (const auto& [id, driver] : drivers_) {
    Waits waits;
    for (const auto& [task, job] : driver.jobs) {
      const Executor* executor = job->executor;
      if (executor == nullptr || (!job->is_living_actor && &*job != &executor->jobs.front())) {
        waits.add(job->function().name, awaited_by(*job), 1, now_ - job->arrived);
      }
    }
    for (Value& group : waits.groups()) {
      group.get_if<Dict>()->set("driver", driver.name);
      all.push_back(std::move(group));
    }
  }
  return all;
}

Dict Dispatcher::survey() const {
  Resources used;
  for (const auto& [id, executor] : executors_) {
    const Jobs& holders = executor.actor.empty() ? executor.jobs : executor.actor;
    if (!holders.empty()) {
      add(used, holders.front().call.resources);
    }
  }
  Dict functions;
  for (const auto& [name, tally] : tallies_) {
    if (tally.failed > 0 || tally.run.count() > 0) {
      functions.set(name, tally.as_dict());
    }
  }
  List failures;
  for (auto [time, failure] : failures_) {
    failure.set("seconds", in_seconds(now_ - time));
    failures.emplace_back(std::move(failure));
  }
  const wire::Load now = load();
  const auto is_here = [](const auto& entry) { return !entry.second.gone; };
  return {{"state", draining() ? "draining" : "serving"},
          {"cpus", settings_.capacity.cpus},
          {"busy_cpus", now.busy_cpus},
          {"resources", to_value(in_user_units(settings_.capacity.resources))},
          {"used_resources", to_value(in_user_units(used))},
          {"queued", now.queued},
          {"drivers", std::count_if(drivers_.begin(), drivers_.end(), is_here)},
          {"finished", now.finished},
          {"objects", now.objects},
          {"stored_bytes", now.stored_bytes},
          {"spilled_bytes", now.spilled_bytes},
          {"running", running()},
          {"waiting", waiting()},
          {"functions", std::move(functions)},
          {"failures", std::move(failures)}};
}

}  // namespace callsign::worker
