#include "actor_cycles.hpp"

#include <fmt/core.h>

namespace callsign::driver::schedule {
namespace {

constexpr std::chrono::seconds patience{2};

/// The unsettled calls that a task, or an actor's methods, have made and not dropped.
std::vector<const Task*> open_calls(const Tables& tables, const Task& holder) {
  std::vector<const Task*> calls;
  for (const auto& [number, held] : holder.kin->requests.held) {
    if (const auto call = tables.tasks.find(held.task);
        call && !held.is_actor && !(*call)->settled) {
      calls.push_back(&**call);
    }
  }
  return calls;
}

/// Whether all that it waits for leads back to tasks that wait. `seen` has those being looked at.
bool waits_in_circle(const Tables& tables, const Task& task, std::set<wire::TaskId>& seen) {
  const std::optional<TaskRef> actor = tables.tasks.find(task.request.actor);
  const Task& holder = actor ? **actor : task;
  if (!holder.is_waiting) {
    return false;
  }
  if (!seen.insert(holder.request.id).second) {
    return true;
  }
  const std::vector<const Task*> calls = open_calls(tables, holder);
  return !calls.empty() && std::ranges::all_of(calls, [&](const Task* call) {
    return waits_in_circle(tables, *call, seen);
  });
}

}  // namespace

void release_idle_cycles(Tables& tables) {
  std::vector<const Task*> users;
  for (const auto& [id, task] : tables.tasks.all()) {
    const ActorTable::Entry* actor = tables.actors.find(id);
    if (actor == nullptr || !actor->alive) {
      if (task->worker != nullptr) {
        return;
      }
      users.push_back(&*task);
    }
  }
  std::set<wire::TaskId> needed;
  const auto need = [&](wire::TaskId handle) {
    const ActorTable::Entry* actor = tables.actors.find(handle);
    const wire::TaskId pool = actor != nullptr ? actor->pool : wire::TaskId{};
    if (!needed.insert(pool != wire::TaskId{} ? pool : handle).second) {
      return;
    }
    for (const auto& [id, other] : tables.actors.all()) {
      if (other.alive && (id == handle || (other.pool == handle && handle != wire::TaskId{}))) {
        users.push_back(&*tables.tasks.at(id));
      }
    }
  };
  while (!users.empty()) {
    const Task& user = *users.back();
    users.pop_back();
    need(user.request.actor);
    need(user.request.pool);
    for (const Handle& handle : user.request.handles) {
      need(handle.actor);
    }
    if (user.kin) {
      for (const auto& [number, held] : user.kin->requests.held) {
        need(held.is_actor ? held.task : wire::TaskId{});
      }
    }
  }
  for (const auto& [id, actor] : tables.actors.all()) {
    const wire::TaskId handle = actor.pool != wire::TaskId{} ? actor.pool : id;
    if (actor.alive && !needed.contains(handle)) {
      tables.actors.release_for_all(handle);
    }
  }
}

void report_waits_for_own_calls(Tables& tables) {
  for (const wire::TaskId id : tables.tasks.waiting()) {
    Task& actor = *tables.tasks.at(id);
    std::set<wire::TaskId> seen;
    if (actor.role() != Role::constructor || !waits_in_circle(tables, actor, seen)) {
      actor.kin->in_circle_since = Time();
      continue;
    }
    Time& since = actor.kin->in_circle_since;
    since = since == Time() ? tables.now : since;
    if (since != Time::max() && tables.now - since >= patience) {
      since = Time::max();
      tables.effects.notice(fmt::format(
          "a method of {} waits for {}, which can't end before that method does: an actor runs "
          "one call at a time",
          actor.name(), open_calls(tables, actor).front()->name()));
    }
  }
}

}  // namespace callsign::driver::schedule
