#include "survey.hpp"

#include "waits.hpp"

namespace callsign::worker::dispatch {
namespace {

constexpr std::chrono::seconds load_interval{1};

List running(const Tables& tables) {
  List all;
  const auto add = [&](const Job& job, Time since, const char* state) {
    Dict task = describe_job(job, tables.now - since);
    task.set("state", job.stop ? "stopping" : (job.is_waiting() ? "waits for children" : state));
    task.set("holds", job.host != nullptr
                          ? "its actor"
                          : describe(job.call.cpus, job.call.resources, job.call.cpu_share));
    all.emplace_back(std::move(task));
  };
  for (const auto& [id, executor] : tables.executors.all()) {
    for (const Job& actor : executor.actor) {
      add(actor, actor.arrived, "actor");
    }
    if (!executor.jobs.empty()) {
      const Job& job = executor.jobs.front();
      add(job, executor.head_since,
          !executor.ready ? "loading modules"
          : job.is_paused ? "stream is unread"
                          : "running");
    }
  }
  return all;
}

std::string awaited_by(const Tables& tables, const Job& job) {
  if (job.host != nullptr) {
    return "its actor's earlier calls";
  }
  if (job.executor != nullptr) {
    return "the short tasks ahead of it";
  }
  if (job.reservation && !job.is_in(Reservation::Phase::waiting)) {
    return "the other ranks of its gang";
  }
  if (tables.effects.unsent_bytes(job.driver->id) >= bounds::max_unsent_result_bytes) {
    return "its driver to take in earlier results";
  }
  const std::string needs = describe(job.call.cpus, job.call.resources, job.call.cpu_share);
  if (!tables.accounts.beside_actors().allot(job.call)) {
    return needs + held_by_actors;
  }
  return tables.accounts.free().allot(job.call)
             ? "an older task to get its room, or an executor to start"
             : needs + held_by_tasks;
}

List waiting(const Tables& tables) {
  List all;
  for (const auto& [id, driver] : tables.drivers.all()) {
    Waits waits;
    for (const auto& [task, job] : driver.jobs) {
      const Executor* executor = job->executor;
      if (executor == nullptr || (!job->is_living_actor && &*job != &executor->jobs.front())) {
        waits.add(job->function().name, awaited_by(tables, *job), 1, tables.now - job->arrived);
      }
    }
    for (Value& group : waits.groups()) {
      group.get_if<Dict>()->set("driver", driver.name);
      all.push_back(std::move(group));
    }
  }
  return all;
}

}  // namespace

wire::Load load(const Tables& tables, const Driver* driver) {
  wire::Load load;
  tables.accounts.describe(load, driver);
  tables.store.describe(load);
  std::size_t queued = tables.accounts.jobs() - tables.accounts.busy_executors();
  for (const Executor* host : tables.executors.actor_hosts()) {
    queued -= host->jobs.empty() ? 0U : 1U;
  }
  load.queued = static_cast<std::uint32_t>(queued);
  load.drivers = static_cast<std::uint32_t>(tables.drivers.all().size());
  load.finished = tables.stats.finished();
  return load;
}

void tell_loads(Tables& tables) {
  for (auto& [id, driver] : tables.drivers.all()) {
    const wire::Load load = dispatch::load(tables, &driver);
    const bool due = load.actors_cpus != driver.told.actors_cpus ||
                     load.actors_resources != driver.told.actors_resources ||
                     load.actors_cpu_share != driver.told.actors_cpu_share ||
                     load.stalled_cpus != driver.told.stalled_cpus ||
                     load.stalled_cpu_share != driver.told.stalled_cpu_share ||
                     load.stalled_resources != driver.told.stalled_resources ||
                     load.others_cpus != driver.told.others_cpus ||
                     load.others_resources != driver.told.others_resources ||
                     (load != driver.told && tables.now - driver.told_at >= load_interval);
    if (due && !driver.gone && tables.effects.unsent_bytes(driver.id) < bounds::window_bytes) {
      driver.told = load;
      driver.told_at = tables.now;
      tables.effects.send(driver.id, load);
    }
  }
}

Dict survey(const Tables& tables) {
  Resources used;
  for (const auto& [id, executor] : tables.executors.all()) {
    const Jobs& holders = executor.actor.empty() ? executor.jobs : executor.actor;
    if (!holders.empty()) {
      add(used, holders.front().call.resources);
    }
  }
  const wire::Load now = load(tables);
  const auto is_here = [](const auto& entry) { return !entry.second.gone; };
  return {{"state", tables.draining() ? "draining" : "serving"},
          {"cpus", tables.settings.capacity.cpus},
          {"busy_cpus", now.busy_cpus},
          {"resources", to_value(in_user_units(tables.settings.capacity.resources))},
          {"used_resources", to_value(in_user_units(used))},
          {"queued", now.queued},
          {"drivers", std::ranges::count_if(tables.drivers.all(), is_here)},
          {"finished", now.finished},
          {"objects", now.objects},
          {"stored_bytes", now.stored_bytes},
          {"spilled_bytes", now.spilled_bytes},
          {"running", running(tables)},
          {"waiting", waiting(tables)},
          {"functions", tables.stats.functions()},
          {"failures", tables.stats.failures(tables.now)}};
}

}  // namespace callsign::worker::dispatch
