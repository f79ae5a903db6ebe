#include "parents.hpp"

#include "jobs.hpp"

namespace callsign::worker::dispatch {
namespace {

/// Calls of the same function that were sent ahead may wait too, with a process each. The driver,
/// which now knows better, sends them again as there is room.
void return_its_like(Tables& tables, const Job& parent) {
  Jobs& queue = parent.driver->queue;
  for (auto next = queue.begin(); next != queue.end();) {
    const auto job = next++;
    if (&job->function() == &parent.function() && job->call.depth <= parent.call.depth &&
        !job->reservation) {
      finish(tables, job, wire::Returned{job->call.attempt, false});
    }
  }
}

void start_waiting(Tables& tables, Job& job) {
  tables.accounts.lend_cpus(job);
  if (!std::exchange(job.parenthood->has_waited, true)) {
    ++job.driver->parents;
    ResourceAccounts::refund_credit(job);
    return_its_like(tables, job);
  }
}

}  // namespace

void on_request(Tables& tables, Executor& executor, wire::Request&& request) {
  if (executor.jobs.empty() && executor.actor.empty()) {
    throw BadMessage("an executor made a request for no task");
  }
  Job& job = executor.actor.empty() ? executor.jobs.front() : executor.actor.front();
  if (!job.parenthood) {
    job.parenthood = std::make_unique<Parenthood>();
    // Its own children must not be lined up behind it.
    take_back_newest(tables, executor, 1);
  }
  request.attempt = job.call.attempt;
  request.caller = (executor.jobs.empty() ? job : executor.jobs.front()).call.attempt.task;
  if (request.kind == wire::Request::Kind::waiting) {
    // A reply that it had not seen may have woken it. If not, it says so again.
    if (request.number != executor.replies) {
      return;
    }
    request.number = job.parenthood->replies;
    start_waiting(tables, job);
  }
  if (!job.driver->gone) {
    tables.effects.send(job.driver->id, std::move(request));
  }
}

void on_reply(Tables& tables, Job& job, wire::Reply&& reply) {
  if (!job.parenthood) {
    throw BadMessage("a reply is for a task that has asked nothing");
  }
  if (const wire::Payload* stored =
          reply.object ? tables.store.use(job.driver->id, reply.object) : nullptr) {
    reply.value = *stored;
  }
  tables.accounts.reclaim_cpus(job);
  ++job.parenthood->replies;
  ++job.executor->replies;
  tables.effects.reply(job.executor->id, std::move(reply));
}

}  // namespace callsign::worker::dispatch
