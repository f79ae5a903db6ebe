#include "fair_queue.hpp"

namespace callsign::worker::dispatch {

Driver& FairQueue::add(DriverId id, const wire::Hello& hello) {
  return drivers_.emplace(id, Driver{id, hello.driver, hello.wants_timings}).first->second;
}

void FairQueue::drop_departed() {
  std::erase_if(drivers_,
                [](const auto& entry) { return entry.second.gone && entry.second.jobs.empty(); });
}

Jobs::iterator FairQueue::enqueue(Driver& driver, wire::Call&& call, Image& image, Executor* host,
                                  Time now) {
  if (driver.jobs.empty()) {
    // A little credit stays, so that a driver that sends one call at a time keeps its turn.
    constexpr double kept_credit_seconds = 0.05;
    driver.usage = std::max(driver.usage, usage_floor_ - kept_credit_seconds);
  }
  ++image.jobs;
  Jobs& queue = host != nullptr ? host->calls : driver.queue;
  const auto job = queue.emplace(queue.end(), std::move(call), driver, image, host, now);
  driver.jobs.emplace(job->call.attempt.task, job);
  return job;
}

void FairQueue::erase(Jobs::iterator job) {
  --job->image->jobs;
  job->driver->jobs.erase(job->call.attempt.task);
  job->queue().erase(job);
}

void FairQueue::charge(Duration elapsed) {
  const double seconds = std::chrono::duration<double>(elapsed).count();
  std::optional<double> least;
  for (auto& [id, driver] : drivers_) {
    driver.usage += seconds * driver.held_cpus;
    if (!driver.jobs.empty()) {
      least = std::min(least.value_or(driver.usage), driver.usage);
    }
  }
  usage_floor_ = std::max(usage_floor_, least.value_or(0));
}

}  // namespace callsign::worker::dispatch
