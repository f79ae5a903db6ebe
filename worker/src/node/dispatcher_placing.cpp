// How the Dispatcher shares out CPUs and executors.
#include "node/dispatcher.hpp"

#include <algorithm>

namespace callsign::worker {
namespace {

/// An executor gets this much expected work ahead, so that it never waits for the node.
constexpr std::chrono::milliseconds horizon{1};
constexpr std::size_t max_ahead = 512;
/// How far into a driver's queue to look for a call that can pass those that wait.
constexpr std::size_t max_passed = 64;

}  // namespace

void Dispatcher::dispatch() {
  serve_actors();
  while (!cannot_load()) {
    Driver* driver = most_deserving();
    if (driver == nullptr) {
      if (!rebalance()) {
        return;
      }
    } else if (free_.cpus() == 0 || !start_any(*driver)) {
      send_ahead(*driver);
      return;
    }
  }
}

Dispatcher::Driver* Dispatcher::most_deserving(const std::vector<Driver*>& except) {
  // Counting held CPUs as a little usage spreads those that come free together.
  constexpr double seconds_per_held_cpu = 0.001;
  const auto score = [](const Driver& driver) {
    return driver.usage + seconds_per_held_cpu * driver.held_cpus;
  };
  Driver* best = nullptr;
  for (auto& [id, driver] : drivers_) {
    if (!driver.queue.empty() && (best == nullptr || score(driver) < score(*best)) &&
        std::find(except.begin(), except.end(), &driver) == except.end() &&
        effects_.unsent_bytes(id) < bounds::max_unsent_result_bytes) {
      best = &driver;
    }
  }
  return best;
}

/// Starts the first call that fits in what the calls before it leave. So resources gather for a
/// large call however many small ones come, and those that it doesn't need are still used.
bool Dispatcher::start_any(Driver& first) {
  if (const auto job = first.queue.begin();
      job->call.resources.empty() && job->call.cpus <= free_.cpus()) {
    return start(job, free_);
  }
  Ledger spare = free_;
  bool one_waits = false;
  std::vector<Driver*> seen;
  for (Driver* driver = &first; driver != nullptr; driver = most_deserving(seen)) {
    auto job = driver->queue.begin();
    for (std::size_t passed = 0; passed < max_passed && job != driver->queue.end();
         ++passed, ++job) {
      if (spare.outfit_for(job->call) && start(job, spare)) {
        return true;
      }
      if (beside_actors_.outfit_for(job->call)) {
        // Calls that wait for one GPU would otherwise set aside a CPU each.
        spare.reserve(job->call, !std::exchange(one_waits, true) || job->call.resources.empty());
      }
      if (spare.cpus() == 0) {
        return false;
      }
    }
    seen.push_back(driver);
  }
  return false;
}

bool Dispatcher::start(Jobs::iterator job, const Ledger& spare) {
  if (job->image->idle.empty() && job->image->broken()) {
    finish(job, failure(*job, ErrorKind::task_crashed,
                        "cannot run: its build, which a reload has replaced, no longer loads"));
    return true;
  }
  Executor* executor = executor_for(*job, spare);
  if (executor == nullptr) {
    return false;
  }
  usage_floor_ = std::max(usage_floor_, job->driver->usage);
  return assign(job, *executor);
}

void Dispatcher::send_ahead(Driver& driver) {
  const auto takes_next = [&](const Executor& executor) {
    if (driver.queue.empty() || executor.jobs.empty() || executor.dying) {
      return false;
    }
    const Job& next = driver.queue.front();
    const wire::Call& call = next.call;
    const Job& last = executor.jobs.back();
    return last.driver == &driver && last.image == next.image && last.call.cpus == call.cpus &&
           last.call.resources == call.resources && last.function().is_plain &&
           next.function().is_plain && !last.stop && executor.jobs.size() < max_ahead &&
           call.payload_bytes() <= bounds::max_inline_bytes &&
           now_ - executor.head_since <= horizon &&
           executor.expected + next.function().estimate.get() <= horizon &&
           (settings_.max_calls == 0 || executor.assigned < settings_.max_calls);
  };
  usage_floor_ = std::max(usage_floor_, driver.usage);
  for (bool progress = true; progress;) {
    progress = false;
    for (auto& [id, executor] : executors_) {
      progress = (takes_next(executor) && assign(driver.queue.begin(), executor)) || progress;
    }
  }
}

/// With CPUs free and nothing queued, takes back half of the longest line. Returns whether it did.
bool Dispatcher::rebalance() {
  if (free_.cpus() == 0 || calls_ == busy_executors_) {
    return false;
  }
  Executor* longest = nullptr;
  for (auto& [id, executor] : executors_) {
    if (executor.jobs.size() > (longest != nullptr ? longest->jobs.size() : 1) &&
        free_.outfit_for(executor.jobs.front().call)) {
      longest = &executor;
    }
  }
  return longest != nullptr && take_back_newest(*longest, longest->jobs.size() / 2) > 0;
}

/// Returns false if the job stays where it was.
bool Dispatcher::assign(Jobs::iterator job, Executor& executor) {
  Driver& driver = *job->driver;
  std::vector<wire::Payload> stored;
  for (const wire::ObjectName name : job->call.stored) {
    const wire::Payload* payload = store_.use(driver.id, name);
    if (payload == nullptr) {
      finish(job,
             failure(*job, ErrorKind::object_lost, "lacks an input that its driver has released"));
      return true;
    }
    stored.push_back(*payload);
  }
  const std::optional<Ticket> ticket =
      effects_.assign(executor.id, job->call, stored, !executor.jobs.empty());
  if (!ticket) {
    return false;
  }
  if (executor.jobs.empty()) {
    executor.head_since = now_;
  }
  if (executor.jobs.empty() && job->host == nullptr) {
    std::erase(executor.image->idle, &executor);
    ++busy_executors_;
    free_.take(executor.outfit, job->call.resources);
    driver.held_cpus += job->call.cpus;
  }
  job->executor = &executor;
  job->ticket = *ticket;
  job->expected = job->function().estimate.get();
  executor.expected += job->expected;
  ++executor.assigned;
  executor.jobs.splice(executor.jobs.end(), queue_of(*job), job);
  return true;
}

Dispatcher::Jobs& Dispatcher::queue_of(const Job& job) {
  return job.host != nullptr ? job.host->calls : job.driver->queue;
}

/// Moves a job from its executor to the front of its queue.
void Dispatcher::unassign(Jobs::iterator job) {
  Executor& executor = *std::exchange(job->executor, nullptr);
  executor.expected -= job->expected;
  if (job == executor.jobs.begin()) {
    executor.head_since = now_;
  }
  queue_of(*job).splice(queue_of(*job).begin(), executor.jobs, job);
  if (!executor.jobs.empty() || job->host != nullptr) {
    return;
  }
  free_resources(executor, *job);
  if (executor.dying) {
    return;
  }
  if (settings_.max_calls > 0 && executor.assigned >= settings_.max_calls) {
    kill(executor);
  } else {
    executor.image->idle.push_back(&executor);
  }
}

void Dispatcher::free_resources(Executor& executor, const Job& job) {
  --busy_executors_;
  free_.give(job.held(executor.outfit), job.call.resources);
  freed_cpus_ -= std::exchange(executor.freed_cpus, 0);
  job.driver->held_cpus -= job.call.cpus;
}

/// Makes sure that a job is in its driver's queue. Returns false if it has started or is being
/// stopped.
bool Dispatcher::take_back(Jobs::iterator job) {
  if (job->executor == nullptr) {
    return true;
  }
  if (job->stop || job->is_living_actor || !effects_.revoke(job->executor->id, job->ticket)) {
    return false;
  }
  --job->executor->assigned;
  unassign(job);
  return true;
}

std::size_t Dispatcher::take_back_newest(Executor& executor, std::size_t keep) {
  std::size_t taken = 0;
  while (executor.jobs.size() > keep && take_back(std::prev(executor.jobs.end()))) {
    ++taken;
  }
  return taken;
}

}  // namespace callsign::worker
