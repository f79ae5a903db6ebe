#include "resource_accounts.hpp"

namespace callsign::worker::dispatch {

void ResourceAccounts::add_job(const Job& job) {
  Driver& driver = *job.driver;
  if (job.host == nullptr) {
    add(driver.wanted_resources, job.call.resources);
    add(wanted_resources_, job.call.resources);
  }
  driver.payload_bytes += job.call.payload_bytes();
  driver.wanted_cpus += job.call.cpus;
  wanted_cpus_ += job.call.cpus;
  ++jobs_;
}

void ResourceAccounts::remove_job(const Job& job) {
  Driver& driver = *job.driver;
  if (job.host == nullptr) {
    subtract(driver.wanted_resources, job.call.resources);
    subtract(wanted_resources_, job.call.resources);
  }
  driver.payload_bytes -= job.call.payload_bytes();
  driver.wanted_cpus -= job.call.cpus;
  wanted_cpus_ -= job.call.cpus;
  --jobs_;
}

void ResourceAccounts::occupy(const Executor& executor, const Job& job) {
  ++busy_executors_;
  free_.take(executor.allotted, job.call.resources);
  job.driver->held_cpus += job.call.cpus;
}

void ResourceAccounts::vacate(Executor& executor, const Job& job) {
  --busy_executors_;
  free_.give(job.held(executor.allotted), job.call.resources);
  freed_cpus_ -= std::exchange(executor.freed_cpus, 0);
  job.driver->held_cpus -= job.call.cpus;
}

void ResourceAccounts::free_cpus(Job& job, Time now) {
  if (const std::uint32_t cpus = job.call.cpus; cpus > 0 && freed_cpus_ + cpus <= capacity_.cpus) {
    set_paused(job, false, now);
    job.call.cpus = 0;
    job.executor->freed_cpus = cpus;
    freed_cpus_ += cpus;
    free_.give({cpus}, {});
    job.driver->held_cpus -= cpus;
    job.driver->wanted_cpus -= cpus;
    wanted_cpus_ -= cpus;
  }
}

void ResourceAccounts::actor_started(const Job& constructor) {
  beside_actors_.take(constructor.held(constructor.executor->allotted), constructor.call.resources);
}

void ResourceAccounts::actor_ended(const Job& constructor) {
  beside_actors_.give(constructor.held(constructor.executor->allotted), constructor.call.resources);
  actors_changed_ = true;
}

void ResourceAccounts::set_paused(Job& stream, bool is_paused, Time now) {
  stream.item_moved_at = is_paused ? stream.item_moved_at : now;
  if (std::exchange(stream.is_paused, is_paused) != is_paused) {
    is_paused ? actor_started(stream) : actor_ended(stream);
    actors_changed_ = true;
  }
}

void ResourceAccounts::describe(wire::Load& load, const Driver* driver) const {
  load.busy_cpus = capacity_.cpus - free_.cpus();
  if (beside_actors_.cpus() < capacity_.cpus) {
    load.actors_cpus = capacity_.cpus - beside_actors_.cpus();
    load.actors_resources = capacity_.resources;
    subtract(load.actors_resources, beside_actors_.largest_request());
  }
  if (driver != nullptr) {
    load.others_cpus = static_cast<std::uint32_t>(
        std::min<std::uint64_t>(capacity_.cpus, wanted_cpus_ - driver->wanted_cpus));
    load.others_resources = wanted_resources_;
    subtract(load.others_resources, driver->wanted_resources);
  }
}

}  // namespace callsign::worker::dispatch
