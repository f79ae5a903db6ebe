#include "actor_table.hpp"

namespace callsign::driver::schedule {

ActorTable::Entry* ActorTable::find(wire::TaskId constructor) {
  const auto found = actors_.find(constructor);
  return found != actors_.end() ? &found->second : nullptr;
}

ActorTable::Pool* ActorTable::find_pool(wire::TaskId id) {
  const auto found = pools_.find(id);
  return found != pools_.end() ? &found->second : nullptr;
}

void ActorTable::add_handle(wire::TaskId id, bool is_programs) {
  handles_.emplace(id, Users{is_programs});
}

void ActorTable::add_user(wire::TaskId id) {
  if (const auto handle = handles_.find(id); handle != handles_.end()) {
    ++handle->second.tasks;
    ++task_users_;
  }
}

void ActorTable::remove_user(wire::TaskId id) {
  if (const auto handle = handles_.find(id); handle != handles_.end()) {
    --handle->second.tasks;
    --task_users_;
    release_if_unused(handle);
  }
}

void ActorTable::release(wire::TaskId id) {
  if (const auto handle = handles_.find(id); handle != handles_.end()) {
    handle->second.has_program = false;
    release_if_unused(handle);
  }
}

bool ActorTable::is_in_use(wire::TaskId id) {
  const Entry* actor = find(id);
  return handles_.contains(actor != nullptr && actor->pool != wire::TaskId{} ? actor->pool : id);
}

void ActorTable::release_for_all(wire::TaskId id) {
  if (const auto handle = handles_.find(id); handle != handles_.end()) {
    task_users_ -= std::exchange(handle->second.tasks, 0);
    release(id);
  }
}

void ActorTable::release_if_unused(std::unordered_map<wire::TaskId, Users>::iterator handle) {
  if (handle->second.has_program || handle->second.tasks > 0) {
    return;
  }
  const wire::TaskId id = handle->first;
  handles_.erase(handle);
  if (Pool* pool = find_pool(id)) {
    pool->released = true;
    wake_pool(id);
  } else if (Entry* actor = find(id)) {
    actor->released = true;
    wake(id);
  }
}

void ActorTable::line_up(Task& method) {
  TaskRequest& request = method.request;
  if (Pool* pool = find_pool(request.pool)) {
    request.actor = {};
    pool->unassigned.insert(request.id);
    return wake_pool(request.pool);
  }
  // Once a pool has gone, its calls fail as those of its first replica do.
  request.actor = request.pool != wire::TaskId{} ? std::exchange(request.pool, {}) : request.actor;
  actors_[request.actor].unsent.insert(request.id);
  wake(request.actor);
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
  if (Entry* actor = method.phase != Task::Phase::recalled ? find(method.request.actor) : nullptr) {
    if (actor->stale == 0) {
      actor->alive = false;
      actor->stale = actor->sent;
    }
    wake(method.request.actor);
  }
}

void ActorTable::method_forgotten(const Task& method) {
  if (Pool* pool = find_pool(method.request.pool)) {
    pool->unassigned.erase(method.request.id);
    --pool->calls;
    wake_pool(method.request.pool);
  }
  if (Entry* actor = find(method.request.actor)) {
    actor->unsent.erase(method.request.id);
    wake(method.request.actor);
  }
}

std::optional<wire::TaskId> ActorTable::take_woken() {
  return woken_.empty() ? std::nullopt : std::optional(woken_.extract(woken_.begin()).value());
}

std::optional<wire::TaskId> ActorTable::take_woken_pool() {
  return woken_pools_.empty() ? std::nullopt
                              : std::optional(woken_pools_.extract(woken_pools_.begin()).value());
}

}  // namespace callsign::driver::schedule
