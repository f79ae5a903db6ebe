// An actor is a call that goes on after its constructor has returned: it keeps its executor and
// resources, and is answered only when it ends.
#include "node/dispatcher.hpp"

#include <fmt/core.h>

namespace callsign::worker {

/// Null unless the call is of a method whose actor takes calls.
Dispatcher::Executor* Dispatcher::host_of(Driver& driver, const wire::Call& call,
                                          const Image& image) {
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

void Dispatcher::start_actor(Executor& executor) {
  executor.actor.splice(executor.actor.end(), executor.jobs);
  executor.expected = {};
  Job& job = executor.actor.front();
  job.is_living_actor = true;
  job.expected = {};
  job.driver->payload_bytes -= job.call.payload_bytes();
  job.call.arguments = job.call.checkpoint = job.call.inputs = {};
  beside_actors_.take(job.held(executor.outfit), job.call.resources);
  hosts_.push_back(&executor);
  if (job.stop) {
    kill(executor);
  } else {
    effects_.send(job.driver->id, wire::Started{job.call.attempt});
  }
}

/// Its driver may be waiting for a small task before it reads on, so nothing is set aside for a
/// large one that needs what the stream holds.
void Dispatcher::set_paused(Job& job, bool paused) {
  job.item_moved_at = paused ? job.item_moved_at : now_;
  if (std::exchange(job.is_paused, paused) != paused) {
    const Outfit held = job.held(job.executor->outfit);
    paused ? beside_actors_.take(held, job.call.resources)
           : beside_actors_.give(held, job.call.resources);
    actors_changed_ = true;
  }
}

void Dispatcher::serve_actors() {
  // Tasks may be waiting at their drivers for this news.
  if (std::exchange(actors_changed_, false)) {
    for (auto& [id, driver] : drivers_) {
      tell_load(driver);
    }
  }
  for (Executor* host : hosts_) {
    const bool is_released = host->actor.front().stop.has_value();
    while (!host->dying && !is_released && host->jobs.empty() && !host->calls.empty() &&
           assign(host->calls.begin(), *host)) {
    }
    if ((draining() || is_released) && !host->dying && host->jobs.empty()) {
      kill(*host);
    }
  }
}

/// `serve_actors` ends it, once a call that is running has had its grace.
void Dispatcher::release_actor(Executor& executor) {
  executor.actor.front().stop = Stop{ErrorKind::cancelled, "was released", now_};
  take_back_newest(executor, 0);
  for (Job& call : executor.jobs) {
    stop(call, ErrorKind::cancelled, "was cancelled", call.call.grace);
  }
}

/// The driver hears of the actor first, so that it knows why its calls come back.
void Dispatcher::end_actor(Executor& executor, const std::string& how, bool killed_by_us) {
  const auto job = executor.actor.begin();
  const Job* running = executor.jobs.empty() ? nullptr : &executor.jobs.front();
  wire::Message answer = wire::Returned{job->call.attempt, true};
  if (job->stop) {
    answer = failure(*job, job->stop->kind, job->stop->reason);
  } else if (running != nullptr && running->stop) {
    answer = failure(
        *job, ErrorKind::task_crashed,
        fmt::format("was killed, since {} {}", running->function().name, running->stop->reason));
  } else if (!killed_by_us) {
    answer = failure(*job, ErrorKind::task_crashed, "crashed: its process " + how);
  }
  std::erase(hosts_, &executor);
  beside_actors_.give(job->held(executor.outfit), job->call.resources);
  free_resources(executor, *job);
  job->executor = nullptr;
  job->driver->queue.splice(job->driver->queue.begin(), executor.actor);
  finish(job, std::move(answer));
  return_all(executor.calls);
  actors_changed_ = true;
}

}  // namespace callsign::worker
