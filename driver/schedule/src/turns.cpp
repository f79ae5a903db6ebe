#include "turns.hpp"

namespace callsign::driver::schedule {

void promote_gangs(Tables& tables) {
  bool is_behind_children = false;
  for (const auto& [turn, queue] : tables.queues.waiting()) {
    if (queue->ready.empty() || queue->depth > 0) {
      is_behind_children = is_behind_children || !queue->ready.empty();
    } else if (!tables.placement.is_crowded_out(*queue)) {
      if (queue->ranks > 0 && is_behind_children) {
        queue->ready.front().is_promoted = true;
        tables.queues.relist(*queue);
      }
      return;
    }
  }
}

void relieve_parents(Tables& tables) {
  if (tables.tasks.waiting().empty()) {
    return;
  }
  // A child that has no room then may be waiting for one that is held back.
  const bool keeps_room = tables.actors.do_tasks_have_handles() ||
                          std::ranges::any_of(tables.tasks.waiting(), [&](wire::TaskId id) {
                            return !tables.tasks.at(id)->queue->resources.empty();
                          });
  bool is_any_held_back = false;
  tables.placement.begin_pass();
  for (const auto& [turn, queue] : tables.queues.waiting()) {
    Placement::HeldBack held_back = Placement::HeldBack::no;
    if (!queue->ready.empty() &&
        (tables.placement.best_worker(queue->ready.front(), &held_back) != nullptr ||
         (held_back != Placement::HeldBack::by_parents && queue->depth > 0 && !keeps_room))) {
      return;
    }
    is_any_held_back = is_any_held_back || held_back == Placement::HeldBack::by_parents;
  }
  const auto is_still = [&](const Task& task) {
    const ActorTable::Entry* actor = tables.actors.find(task.request.id);
    return task.is_waiting || (actor != nullptr && actor->alive) ||
           tables.tasks.waiting().contains(task.request.actor);
  };
  if (is_any_held_back && std::ranges::all_of(tables.workers.all(), [&](const auto& entry) {
        return entry.second.staging.empty() && std::ranges::all_of(entry.second.tasks, is_still);
      })) {
    tables.placement.allow_another_parent();
  }
}

}  // namespace callsign::driver::schedule
