#include "placing.hpp"

#include "jobs.hpp"
#include "reservations.hpp"

#include <algorithm>

namespace callsign::worker::dispatch {
namespace {

/// An executor gets this much expected work ahead, so that it never waits for the node.
constexpr std::chrono::milliseconds horizon{1};
constexpr std::size_t max_ahead = 512;
/// How far into a driver's queue to look for a call that can pass those that wait.
constexpr std::size_t max_passed = 64;

/// A driver that is slow to take in its results gets no more started.
Driver* next_driver(Tables& tables, const std::vector<Driver*>& except = {}) {
  return tables.drivers.most_deserving([&](const Driver& driver) {
    return std::ranges::find(except, &driver) == except.end() &&
           tables.effects.unsent_bytes(driver.id) < bounds::max_unsent_result_bytes;
  });
}

bool start(Tables& tables, Jobs::iterator job, const FreeResources& spare) {
  if (job->reservation) {
    hold_place(tables, job, *spare.allot(job->call));
    return true;
  }
  if (job->image->idle.empty() && job->image->broken()) {
    finish(tables, job, failure(tables, *job, ErrorKind::task_crashed, no_longer_loads));
    return true;
  }
  Executor* executor = tables.executors.executor_for(*job, spare);
  if (executor == nullptr) {
    return false;
  }
  tables.drivers.served(*job->driver);
  return assign(tables, job, *executor);
}

/// Starts the first call that fits in what the calls before it leave. So resources gather for a
/// large call however many small ones come, and those that it doesn't need are still used.
bool start_any(Tables& tables, Driver& first) {
  if (const auto job = first.queue.begin(); job->call.resources.empty() && !job->reservation &&
                                            job->call.cpus <= tables.accounts.free().cpus()) {
    return start(tables, job, tables.accounts.free());
  }
  FreeResources spare = tables.accounts.free();
  bool one_waits = false;
  std::vector<Driver*> seen;
  for (Driver* driver = &first; driver != nullptr; driver = next_driver(tables, seen)) {
    auto job = driver->queue.begin();
    for (std::size_t passed = 0; passed < max_passed && job != driver->queue.end();
         ++passed, ++job) {
      if (job->reservation && is_outranked(tables, *job)) {
        continue;
      }
      if (spare.allot(job->call) && start(tables, job, spare)) {
        return true;
      }
      if (fits_in_time(tables, *job)) {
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

void send_ahead(Tables& tables, Driver& driver) {
  const auto takes_next = [&](const Executor& executor) {
    if (driver.queue.empty() || executor.jobs.empty() || executor.dying) {
      return false;
    }
    const Job& next = driver.queue.front();
    const wire::Call& call = next.call;
    const Job& last = executor.jobs.back();
    return last.driver == &driver && last.image == next.image && last.call.cpus == call.cpus &&
           last.call.resources == call.resources && last.function().is_plain &&
           next.function().is_plain && !last.stop && !executor.is_single_use &&
           !call.fresh_process && !next.reservation && !executor.jobs.front().parenthood &&
           executor.jobs.size() < max_ahead && call.payload_bytes() <= bounds::max_inline_bytes &&
           tables.now - executor.head_since <= horizon &&
           executor.expected + next.estimate() <= horizon &&
           (tables.settings.max_calls == 0 || executor.assigned < tables.settings.max_calls);
  };
  tables.drivers.served(driver);
  for (bool progress = true; progress;) {
    progress = false;
    for (auto& [id, executor] : tables.executors.all()) {
      progress =
          (takes_next(executor) && assign(tables, driver.queue.begin(), executor)) || progress;
    }
  }
}

/// With CPUs free and nothing queued, takes back half of the longest line. Returns whether it did.
bool rebalance(Tables& tables) {
  if (tables.accounts.free().cpus() == 0 ||
      tables.accounts.jobs() == tables.accounts.busy_executors()) {
    return false;
  }
  Executor* longest = nullptr;
  for (auto& [id, executor] : tables.executors.all()) {
    if (executor.jobs.size() > (longest != nullptr ? longest->jobs.size() : 1) &&
        tables.accounts.free().allot(executor.jobs.front().call)) {
      longest = &executor;
    }
  }
  return longest != nullptr && take_back_newest(tables, *longest, longest->jobs.size() / 2) > 0;
}

}  // namespace

void place_jobs(Tables& tables) {
  if (!tables.ranks.empty()) {
    serve_ranks(tables);
  }
  for (const Jobs::iterator actor : std::vector(tables.light_actors)) {
    if (actor->executor == nullptr && tables.accounts.free().allot(actor->call)) {
      start(tables, actor, tables.accounts.free());
    }
  }
  while (!tables.executors.cannot_load()) {
    Driver* driver = next_driver(tables);
    if (driver == nullptr) {
      if (!rebalance(tables)) {
        return;
      }
    } else if (tables.accounts.free().cpus() == 0 || !start_any(tables, *driver)) {
      send_ahead(tables, *driver);
      return;
    }
  }
}

}  // namespace callsign::worker::dispatch
