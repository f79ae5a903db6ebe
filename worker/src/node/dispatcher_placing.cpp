// How the Dispatcher shares out CPUs and executors.
#include "node/dispatcher.hpp"

#include <algorithm>

namespace callsign::worker {
namespace {

/// An executor gets this much expected work ahead, so that it never waits for the node.
constexpr std::chrono::milliseconds horizon{1};
constexpr std::size_t max_ahead = 512;

}  // namespace

void Dispatcher::dispatch() {
  while (!cannot_load()) {
    Driver* driver = most_deserving();
    if (driver == nullptr) {
      if (!rebalance()) {
        return;
      }
    } else if (driver->queue.front().call.cpus > free_cpus_) {
      // Nobody else is served meanwhile, so CPUs gather for this call however many it needs.
      send_ahead(*driver);
      return;
    } else if (!start_next(*driver)) {
      return;
    }
  }
}

Dispatcher::Driver* Dispatcher::most_deserving() {
  // Counting held CPUs as a little usage spreads those that come free together.
  constexpr double seconds_per_held_cpu = 0.001;
  const auto score = [](const Driver& driver) {
    return driver.usage + seconds_per_held_cpu * driver.held_cpus;
  };
  Driver* best = nullptr;
  for (auto& [id, driver] : drivers_) {
    if (!driver.queue.empty() && (best == nullptr || score(driver) < score(*best)) &&
        effects_.unsent_bytes(id) < bounds::max_unsent_result_bytes) {
      best = &driver;
    }
  }
  return best;
}

bool Dispatcher::start_next(Driver& driver) {
  const auto job = driver.queue.begin();
  Image& image = *job->image;
  if (image.idle.empty() && image.broken()) {
    finish(job, failure(*job, ErrorKind::task_crashed,
                        "cannot run: its build, which a reload has replaced, no longer loads"));
    return true;
  }
  if (image.idle.empty() && (now_ < next_start_at_ || !start_executor(image))) {
    return false;
  }
  usage_floor_ = std::max(usage_floor_, driver.usage);
  return assign(driver, *image.idle.back());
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
           !last.stop && executor.jobs.size() < max_ahead &&
           call.payload_bytes() <= bounds::max_inline_bytes &&
           now_ - executor.head_since <= horizon &&
           executor.expected + next.function().estimate.get() <= horizon &&
           (settings_.max_calls == 0 || executor.assigned < settings_.max_calls);
  };
  usage_floor_ = std::max(usage_floor_, driver.usage);
  for (bool progress = true; progress;) {
    progress = false;
    for (auto& [id, executor] : executors_) {
      progress = (takes_next(executor) && assign(driver, executor)) || progress;
    }
  }
}

/// With CPUs free and nothing queued, takes back half of the longest line. Returns whether it did.
bool Dispatcher::rebalance() {
  if (free_cpus_ == 0 || calls_ == busy_executors_) {
    return false;
  }
  Executor* longest = nullptr;
  for (auto& [id, executor] : executors_) {
    if (executor.jobs.size() > (longest != nullptr ? longest->jobs.size() : 1) &&
        executor.jobs.front().call.cpus <= free_cpus_) {
      longest = &executor;
    }
  }
  return longest != nullptr && take_back_newest(*longest, longest->jobs.size() / 2) > 0;
}

/// Gives the driver's next job to an executor that is busy, or to the last of the idle ones.
bool Dispatcher::assign(Driver& driver, Executor& executor) {
  const auto job = driver.queue.begin();
  const std::optional<Ticket> ticket =
      effects_.assign(executor.id, job->call, !executor.jobs.empty());
  if (!ticket) {
    return false;
  }
  if (executor.jobs.empty()) {
    executor.image->idle.pop_back();
    ++busy_executors_;
    free_cpus_ -= job->call.cpus;
    driver.held_cpus += job->call.cpus;
    executor.head_since = now_;
  }
  job->executor = &executor;
  job->ticket = *ticket;
  job->expected = job->function().estimate.get();
  executor.expected += job->expected;
  ++executor.assigned;
  executor.jobs.splice(executor.jobs.end(), driver.queue, job);
  return true;
}

/// Moves a job from its executor to the front of its driver's queue.
void Dispatcher::unassign(Jobs::iterator job) {
  Executor& executor = *std::exchange(job->executor, nullptr);
  Driver& driver = *job->driver;
  executor.expected -= job->expected;
  if (job == executor.jobs.begin()) {
    executor.head_since = now_;
  }
  driver.queue.splice(driver.queue.begin(), executor.jobs, job);
  if (!executor.jobs.empty()) {
    return;
  }
  --busy_executors_;
  free_cpus_ += job->call.cpus;
  driver.held_cpus -= job->call.cpus;
  if (executor.dying) {
    return;
  }
  if (settings_.max_calls > 0 && executor.assigned >= settings_.max_calls) {
    kill(executor);
  } else {
    executor.image->idle.push_back(&executor);
  }
}

/// Makes sure that a job is in its driver's queue. Returns false if it has started or is being
/// stopped.
bool Dispatcher::take_back(Jobs::iterator job) {
  if (job->executor == nullptr) {
    return true;
  }
  if (job->stop || !effects_.revoke(job->executor->id, job->ticket)) {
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
