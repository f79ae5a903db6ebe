#include "actor_table.hpp"

namespace callsign::driver::schedule {

ActorTable::Entry* ActorTable::find(wire::TaskId constructor) {
  const auto found = actors_.find(constructor);
  return found != actors_.end() ? &found->second : nullptr;
}

void ActorTable::release(wire::TaskId constructor) {
  if (Entry* actor = find(constructor)) {
    actor->released = true;
    wake(constructor);
  }
}

void ActorTable::task_left(const Task& task) {
  const bool is_method = task.role() == Role::method;
  const wire::TaskId id = is_method ? task.request.actor : task.request.id;
  if (Entry* actor = find(id)) {
    if (is_method) {
      --actor->sent;
      actor->stale -= actor->stale > 0 ? 1 : 0;
    } else {
      actor->alive = false;
      actor->stale = actor->sent;
    }
    wake(id);
  }
}

void ActorTable::method_came_back(const Task& method) {
  if (Entry* actor = find(method.request.actor)) {
    if (actor->stale == 0) {
      actor->alive = false;
      actor->stale = actor->sent;
    }
    wake(method.request.actor);
  }
}

void ActorTable::method_forgotten(const Task& method) {
  if (Entry* actor = find(method.request.actor)) {
    actor->unsent.erase(method.request.id);
    wake(method.request.actor);
  }
}

std::optional<wire::TaskId> ActorTable::take_woken() {
  return woken_.empty() ? std::nullopt : std::optional(woken_.extract(woken_.begin()).value());
}

}  // namespace callsign::driver::schedule
