#include "jobs.hpp"

#include <fmt/core.h>

namespace callsign::worker::dispatch {
namespace {

/// Moves a job from its executor to the front of its queue.
void unassign(Tables& tables, Jobs::iterator job) {
  Executor& executor = *std::exchange(job->executor, nullptr);
  executor.expected -= job->expected;
  if (job == executor.jobs.begin()) {
    executor.head_since = tables.now;
  }
  job->queue().splice(job->queue().begin(), executor.jobs, job);
  if (executor.jobs.empty() && job->host == nullptr) {
    tables.accounts.vacate(executor, *job);
    tables.executors.release(executor);
  }
}

}  // namespace

bool assign(Tables& tables, Jobs::iterator job, Executor& executor) {
  Driver& driver = *job->driver;
  std::vector<wire::Payload> stored;
  for (const wire::ObjectName name : job->call.stored) {
    const wire::Payload* payload = tables.store.use(driver.id, name);
    if (payload == nullptr) {
      finish(tables, job,
             failure(tables, *job, ErrorKind::object_lost,
                     "lacks an input that its driver has released"));
      return true;
    }
    stored.push_back(*payload);
  }
  const std::optional<Dispatcher::Ticket> ticket =
      tables.effects.assign(executor.id, job->call, stored, !executor.jobs.empty());
  if (!ticket) {
    return false;
  }
  if (executor.jobs.empty()) {
    executor.head_since = tables.now;
  }
  if (executor.jobs.empty() && job->host == nullptr) {
    std::erase(executor.image->idle, &executor);
    executor.is_single_use = executor.is_single_use || job->call.fresh_process;
    if (job->reservation) {
      tables.accounts.free_place(*job);
    }
    tables.accounts.occupy(executor, *job);
  }
  job->executor = &executor;
  job->ticket = *ticket;
  job->expected = job->estimate();
  executor.expected += job->expected;
  ++executor.assigned;
  executor.jobs.splice(executor.jobs.end(), job->queue(), job);
  return true;
}

bool take_back(Tables& tables, Jobs::iterator job) {
  if (job->executor == nullptr) {
    return true;
  }
  if (job->stop || job->is_living_actor || !tables.effects.revoke(job->executor->id, job->ticket)) {
    return false;
  }
  --job->executor->assigned;
  unassign(tables, job);
  return true;
}

std::size_t take_back_newest(Tables& tables, Executor& executor, std::size_t keep) {
  std::size_t taken = 0;
  while (executor.jobs.size() > keep && take_back(tables, std::prev(executor.jobs.end()))) {
    ++taken;
  }
  return taken;
}

void stop(Tables& tables, Job& job, ErrorKind kind, const std::string& reason, Duration grace) {
  if (!job.stop) {
    job.stop = Stop{kind, reason, tables.now + grace, tables.now + bounds::linger_time};
    tables.effects.flag_cancelled(job.executor->id, job.ticket);
    // Otherwise the kill could hit the next task instead.
    take_back_newest(tables, *job.executor, 1);
  }
  job.stop->kill_at = std::min(job.stop->kill_at, tables.now + grace);
}

void cancel_job(Tables& tables, Jobs::iterator job, Duration grace) {
  if (take_back(tables, job)) {
    finish(tables, job, failure(tables, *job, ErrorKind::cancelled, "was cancelled"));
  } else {
    stop(tables, *job, ErrorKind::cancelled, "was cancelled", grace);
  }
}

void finish(Tables& tables, Jobs::iterator job, wire::Message&& answer) {
  const Driver& driver = *job->driver;
  if (const auto* failure = std::get_if<wire::Failure>(&answer)) {
    tables.stats.count_failure(*job, *failure, tables.now);
  }
  forget(tables, job);
  if (!driver.gone) {
    tables.effects.send(driver.id, std::move(answer));
  }
}

void forget(Tables& tables, Jobs::iterator job) {
  if (job->executor != nullptr) {
    tables.accounts.set_paused(*job, false, tables.now);
    tables.accounts.reclaim_cpus(*job);
    unassign(tables, job);
  }
  if (job->reservation) {
    tables.accounts.free_place(*job);
    std::erase(tables.ranks, job);
  } else if (job->function().role == Role::constructor) {
    std::erase(tables.light_actors, job);
  }
  tables.accounts.remove_job(*job);
  tables.last_busy = tables.now;
  FairQueue::erase(job);
}

void return_all(Tables& tables, Jobs& queue) {
  while (!queue.empty()) {
    finish(tables, queue.begin(), wire::Returned{queue.front().call.attempt, false});
  }
}

wire::Failure failure(const Tables& tables, const Job& job, ErrorKind kind,
                      const std::string& what) {
  return {job.call.attempt, kind,
          fmt::format("{} on {} {}", job.function().name, tables.settings.host, what)};
}

}  // namespace callsign::worker::dispatch
