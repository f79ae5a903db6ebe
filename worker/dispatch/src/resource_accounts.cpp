#include "resource_accounts.hpp"

namespace callsign::worker::dispatch {

void ResourceAccounts::add_job(Job& job) {
  Driver& driver = *job.driver;
  if (job.host == nullptr) {
    add(driver.wanted_resources, job.call.resources);
    add(wanted_resources_, job.call.resources);
  }
  job.credit_bytes = job.call.payload_bytes();
  driver.payload_bytes += job.credit_bytes;
  driver.wanted_cpus += job.call.cpus;
  wanted_cpus_ += job.call.cpus;
  ++jobs_;
}

void ResourceAccounts::remove_job(Job& job) {
  Driver& driver = *job.driver;
  if (job.host == nullptr) {
    subtract(driver.wanted_resources, job.call.resources);
    subtract(wanted_resources_, job.call.resources);
  }
  refund_credit(job);
  driver.parents -= job.parenthood && job.parenthood->has_waited ? 1 : 0;
  driver.wanted_cpus -= job.call.cpus;
  wanted_cpus_ -= job.call.cpus;
  --jobs_;
}

void ResourceAccounts::occupy(const Executor& executor, const Job& job) {
  ++busy_executors_;
  free_.take(job.held(executor.allotted), job.call.resources);
  job.driver->held_cpus += job.call.cpus;
}

void ResourceAccounts::vacate(Executor& executor, Job& job) {
  --busy_executors_;
  reclaim_cpus(job);
  uncount_lasting(job);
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

void ResourceAccounts::hold_place(Job& rank, const ExecutorResources& allotted) {
  rank.reservation->allotted = allotted;
  free_.take(allotted, rank.call.resources);
}

void ResourceAccounts::free_place(Job& rank) {
  if (const auto allotted = std::exchange(rank.reservation->allotted, std::nullopt)) {
    free_.give(*allotted, rank.call.resources);
  }
}

void ResourceAccounts::lend_cpus(Job& job) {
  if (job.is_waiting()) {
    return;
  }
  uncount_lasting(job);
  const ExecutorResources& lent = job.parenthood->lent.emplace(ExecutorResources{
      std::exchange(job.call.cpus, 0), {}, 0, std::exchange(job.call.cpu_share, 0)});
  free_.give(lent, {});
  job.driver->held_cpus -= lent.cpus;
  job.driver->wanted_cpus -= lent.cpus;
  wanted_cpus_ -= lent.cpus;
  count_lasting(job);
}

void ResourceAccounts::reclaim_cpus(Job& job) {
  if (!job.is_waiting()) {
    return;
  }
  uncount_lasting(job);
  const ExecutorResources lent = *std::exchange(job.parenthood->lent, std::nullopt);
  job.call.cpus = lent.cpus;
  job.call.cpu_share = lent.cpu_share;
  free_.take(lent, {});
  job.driver->held_cpus += lent.cpus;
  job.driver->wanted_cpus += lent.cpus;
  wanted_cpus_ += lent.cpus;
  count_lasting(job);
}

void ResourceAccounts::set_stalled(Job& job, bool is_stalled) {
  uncount_lasting(job);
  job.is_stalled = is_stalled;
  count_lasting(job);
}

void ResourceAccounts::actor_started(Job& constructor) {
  // The next tick is soon enough to tell of it.
  const bool had_changed = actors_changed_;
  uncount_lasting(constructor);
  constructor.is_living_actor = true;
  count_lasting(constructor);
  actors_changed_ = had_changed;
}

void ResourceAccounts::set_paused(Job& stream, bool is_paused, Time now) {
  stream.item_moved_at = is_paused ? stream.item_moved_at : now;
  if (stream.is_paused != is_paused) {
    uncount_lasting(stream);
    stream.is_paused = is_paused;
    count_lasting(stream);
  }
}

void ResourceAccounts::uncount_lasting(Job& job) {
  if (const std::unique_ptr<ExecutorResources> held = std::move(job.lasting)) {
    beside_actors_.give(*held, job.call.resources);
    if (job.is_stalled) {
      beside_stalled_.give(*held, job.call.resources);
    }
    actors_changed_ = true;
  }
}

void ResourceAccounts::count_lasting(Job& job) {
  // A method's resources are its actor's.
  if (job.host == nullptr &&
      (job.is_living_actor || job.is_paused || (job.is_waiting() && !job.call.resources.empty()))) {
    job.lasting = std::make_unique<ExecutorResources>(job.held(job.executor->allotted));
    beside_actors_.take(*job.lasting, job.call.resources);
    if (job.is_stalled) {
      beside_stalled_.take(*job.lasting, job.call.resources);
    }
    actors_changed_ = true;
  }
}

void ResourceAccounts::describe(wire::Load& load, const Driver* driver) const {
  const auto taken_from = [this](const FreeResources& left) {
    Resources taken = capacity_.resources;
    subtract(taken, left.largest_request());
    return taken;
  };
  load.busy_cpus = capacity_.cpus - free_.cpus();
  load.actors_cpus = beside_actors_.taken_cpus();
  load.actors_cpu_share = beside_actors_.taken_cpu_shares();
  load.actors_resources = taken_from(beside_actors_);
  load.stalled_cpus = beside_stalled_.taken_cpus();
  load.stalled_cpu_share = beside_stalled_.taken_cpu_shares();
  load.stalled_resources = taken_from(beside_stalled_);
  if (driver != nullptr) {
    load.others_cpus = static_cast<std::uint32_t>(
        std::min<std::uint64_t>(capacity_.cpus, wanted_cpus_ - driver->wanted_cpus));
    load.others_resources = wanted_resources_;
    subtract(load.others_resources, driver->wanted_resources);
  }
}

}  // namespace callsign::worker::dispatch
