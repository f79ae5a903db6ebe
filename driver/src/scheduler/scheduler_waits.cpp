// Why a task waits in the Scheduler, and for how long it may.
#include "scheduler/scheduler.hpp"

#include "text/wording.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace callsign::driver {

void Scheduler::expire_unserved(Lane& lane) {
  if (expects_workers_ && roster_.empty()) {
    lane.unserved_since = now_;
    return;
  }
  const Roster::Obstacle obstacle = roster_.obstacle(*lane.function, lane.cpus, lane.resources);
  const std::string& name = lane.function->signature.name;
  const std::string wait = describe_duration(wait_for_worker_);
  if (!std::exchange(lane.explained, true)) {
    effects_.notice(fmt::format("{} waits up to {} for a worker: {}", name, wait, obstacle.reason));
  }
  while (!lane.queue.empty() &&
         now_ - std::max(lane.queue.front().since, lane.unserved_since) >= wait_for_worker_) {
    fail(lane.queue.begin(), obstacle.kind,
         fmt::format("{} waited {} for a worker: {}{}", name, wait, obstacle.reason,
                     obstacle.kind == ErrorKind::unreachable && !last_loss_.empty()
                         ? "\n  " + last_loss_
                         : ""));
  }
}

/// Such a wait ends only when the program releases an actor, so it would look like a hang.
void Scheduler::explain_if_actors_block(Lane& lane) {
  if (!lane.explained &&
      now_ - lane.queue.front().since >= std::chrono::seconds(1) + longest_search() &&
      actors_block(lane)) {
    lane.explained = true;
    effects_.notice(
        fmt::format("{} waits for an actor to be released or a stream to be read: it "
                    "needs {}, and those hold too much of every worker",
                    lane.function->signature.name, describe(lane.cpus, lane.resources)));
  }
}

bool Scheduler::actors_block(const Lane& lane) {
  return std::none_of(lane.routes.begin(), lane.routes.end(), [&](const Lane::Route& route) {
    return has_room_beside_actors(*route.pool, lane);
  });
}

std::string Scheduler::awaited_by(const Lane& lane) {
  if (lane.routes.empty()) {
    return "a worker: " + roster_.obstacle(*lane.function, lane.cpus, lane.resources).reason;
  }
  const std::string needs = describe(lane.cpus, lane.resources);
  if (actors_block(lane)) {
    return needs + held_by_actors;
  }
  bool awaits_variant = false;
  best_worker(lane.queue.front(), &awaits_variant);
  return awaits_variant ? "its kernel, which another task is compiling" : needs + held_by_tasks;
}

std::string Scheduler::awaited_by(const Task& parked) const {
  const Extras* extras = parked.extras.get();
  if (extras != nullptr && extras->unresolved > 0) {
    return "the tasks that make its inputs";
  }
  if (parked.role() == Role::method) {
    const auto actor = actors_.find(parked.request.actor);
    return actor != actors_.end() && actor->second.alive
               ? "its actor's earlier calls, or its inputs"
               : "its actor to be built";
  }
  return extras != nullptr && extras->staging_at != nullptr
             ? "its inputs to reach worker " + extras->staging_at->name
             : "a lost input to be made again";
}

Waits Scheduler::waits() {
  constexpr std::size_t most_lanes = 256;
  constexpr std::size_t most_parked = 2048;
  Waits waits;
  ++pass_;
  std::size_t looks = 0;
  for (const auto& [first, lane] : waiting_lanes_) {
    if (lane->queue.empty()) {
      continue;
    }
    const Duration waited = now_ - lane->queue.front().since;
    if (++looks > most_lanes) {
      waits.add_unexplained(lane->queue.size(), waited);
    } else {
      waits.add(lane->function->signature.name, awaited_by(*lane), lane->queue.size(), waited);
    }
  }
  looks = 0;
  for (const Task& task : parked_) {
    if (looks == most_parked) {
      waits.add_unexplained(parked_.size() - looks, now_ - task.since);
      break;
    }
    waits.add(task.name(), awaited_by(task), 1, now_ - task.since);
    ++looks;
  }
  return waits;
}

}  // namespace callsign::driver
