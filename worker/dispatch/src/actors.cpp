#include "actors.hpp"

#include "jobs.hpp"

#include <fmt/core.h>

namespace callsign::worker::dispatch {

Executor* host_of(Driver& driver, const wire::Call& call, const Image& image) {
  const Function& function = image.functions[call.function];
  if ((function.role == Role::method) != (call.actor != wire::TaskId{})) {
    throw BadMessage("a call must name an actor if, and only if, it is of a method");
  }
  const auto found =
      function.role == Role::method ? driver.jobs.find(call.actor) : driver.jobs.end();
  if (found == driver.jobs.end() || !found->second->is_living_actor) {
    return nullptr;
  }
  const Job& actor = *found->second;
  // A class's methods follow its constructor, up to the next one.
  std::uint32_t owner = call.function;
  while (owner > 0 && image.functions[owner].role != Role::constructor) {
    --owner;
  }
  if (actor.image != &image || actor.call.function != owner) {
    throw BadMessage("a method is not of its actor's class");
  }
  return actor.executor->dying || actor.stop ? nullptr : actor.executor;
}

void start_actor(Tables& tables, Executor& executor) {
  executor.actor.splice(executor.actor.end(), executor.jobs);
  executor.expected = {};
  Job& job = executor.actor.front();
  job.expected = {};
  ResourceAccounts::refund_credit(job);
  std::erase(tables.light_actors, executor.actor.begin());
  job.call.arguments = job.call.checkpoint = job.call.inputs = {};
  tables.accounts.actor_started(job);
  tables.executors.actor_hosts().push_back(&executor);
  if (job.stop) {
    tables.executors.kill(executor);
  } else {
    tables.effects.send(job.driver->id, wire::Started{job.call.attempt});
  }
}

void serve_actors(Tables& tables) {
  for (Executor* host : tables.executors.actor_hosts()) {
    const bool is_released = host->actor.front().stop.has_value();
    while (!host->dying && !is_released && host->jobs.empty() && !host->calls.empty() &&
           assign(tables, host->calls.begin(), *host)) {
    }
    if ((tables.draining() || is_released) && !host->dying && host->jobs.empty()) {
      tables.executors.kill(*host);
    }
  }
}

void release_actor(Tables& tables, Executor& executor) {
  executor.actor.front().stop = Stop{ErrorKind::cancelled, "was released", tables.now};
  take_back_newest(tables, executor, 0);
  for (Job& call : executor.jobs) {
    stop(tables, call, ErrorKind::cancelled, "was cancelled", call.call.grace);
  }
}

/// The driver hears of the actor first, so that it knows why its calls come back.
void end_actor(Tables& tables, Executor& executor, const std::string& how, bool killed_by_us) {
  const auto job = executor.actor.begin();
  const Job* running = executor.jobs.empty() ? nullptr : &executor.jobs.front();
  wire::Message answer = wire::Returned{job->call.attempt, true};
  if (job->stop) {
    answer = failure(tables, *job, job->stop->kind, job->stop->reason);
  } else if (running != nullptr && running->stop) {
    answer = failure(
        tables, *job, ErrorKind::task_crashed,
        fmt::format("was killed, since {} {}", running->function().name, running->stop->reason));
  } else if (!killed_by_us) {
    answer = failure(tables, *job, ErrorKind::task_crashed, "crashed: its process " + how);
  }
  std::erase(tables.executors.actor_hosts(), &executor);
  tables.accounts.vacate(executor, *job);
  job->executor = nullptr;
  job->driver->queue.splice(job->driver->queue.begin(), executor.actor);
  finish(tables, job, std::move(answer));
  return_all(tables, executor.calls);
}

}  // namespace callsign::worker::dispatch
