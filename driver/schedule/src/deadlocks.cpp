#include "deadlocks.hpp"

#include "endings.hpp"
#include "gang_places.hpp"

#include <fmt/core.h>

namespace callsign::driver::schedule {
namespace {

/// After a failure, for the workers' reports to catch up. One failure often frees all the others.
constexpr std::chrono::milliseconds settling_time{250};

std::uint64_t room_beside_stalled(const Worker& worker, const ReadyQueue& queue) {
  return worker.room_beside(queue, worker.load.stalled_cpus, worker.load.stalled_cpu_share,
                            worker.load.stalled_resources);
}

wire::TaskId parent_id(const Task& task) { return task.kin ? task.kin->parent : wire::TaskId{}; }

bool lacks_room(const ReadyQueue& queue, RoomAt room_at) {
  const std::uint64_t needed = std::max(queue.ranks, 1U);
  return total_room(queue, room_at, needed) < needed;
}

}  // namespace

void DeadlockBreaker::tick() {
  Holders stalled;
  const Task* victim = nullptr;
  for (const auto& [turn, queue] : tables_.queues.waiting()) {
    if (queue->ready.empty() ||
        (tables_.tasks.waiting().empty() && !tables_.actors.do_tasks_have_handles()) ||
        !lacks_room(*queue, room_in_time) || lacks_room(*queue, room_when_empty)) {
      continue;
    }
    const bool is_hopeless = lacks_room(*queue, room_beside_stalled);
    wire::TaskId last_parent{};
    for (const Task& task : queue->ready) {
      const bool is_like_last = std::exchange(last_parent, parent_id(task)) == parent_id(task);
      if (is_like_last && task.role() != Role::constructor && task.request.handles.empty()) {
        continue;
      }
      const Holders holders = kept_by(task);
      stalled.insert(holders.begin(), holders.end());
      const bool was_marked = std::ranges::any_of(
          holders, [this](wire::TaskId id) { return marked_attempts_.contains(id); });
      // The youngest has the least work to lose.
      if (is_hopeless && was_marked &&
          (victim == nullptr || victim->request.id < task.request.id)) {
        victim = &task;
      }
    }
  }
  mark(stalled);
  if (victim != nullptr && tables_.now >= quiet_until_) {
    quiet_until_ = tables_.now + settling_time;
    fail_with_siblings(*victim);
  }
}

DeadlockBreaker::Holders DeadlockBreaker::kept_by(const Task& queued) const {
  Holders holders;
  const ActorTable::Entry* actor = tables_.actors.find(queued.request.id);
  // A pool does without the replicas that find no room.
  if (actor != nullptr && actor->pool != wire::TaskId{}) {
    add_actor(actor->pool, holders);
    if (!holders.empty()) {
      return {};
    }
  }
  std::set<wire::TaskId> seen;
  std::vector<wire::TaskId> above = dependants_of(queued);
  while (!above.empty()) {
    const std::optional<TaskRef> found = tables_.tasks.find(above.back());
    above.pop_back();
    if (!found || !seen.insert((*found)->request.id).second) {
      continue;
    }
    const Task& task = **found;
    if (task.is_waiting && has_running_descendant(task)) {
      continue;
    }
    for (const Handle& handle : task.worker == nullptr || task.is_waiting
                                    ? std::span(task.request.handles)
                                    : std::span<const Handle>()) {
      add_actor(handle.actor, holders);
    }
    if (task.is_waiting) {
      add_holdings(task, holders);
    }
    above.insert(above.end(), {task.request.actor, parent_id(task)});
    if (task.is_waiting && task.role() == Role::constructor) {
      add_callers(task, above);
    }
  }
  return holders;
}

/// The task may be waiting only for that one, and then return or cancel the rest.
bool DeadlockBreaker::has_running_descendant(const Task& task) const {
  return task.kin && std::ranges::any_of(task.kin->children, [this](wire::TaskId id) {
           const Task& child = *tables_.tasks.at(id);
           const bool is_plain = child.role() == Role::function && !child.yields();
           return is_plain && !child.settled &&
                  (child.worker != nullptr && !child.is_waiting
                       ? child.phase == Task::Phase::running || !child.went_ahead
                       : has_running_descendant(child));
         });
}

/// The calls that are in line behind an actor's waiting method.
void DeadlockBreaker::add_callers(const Task& actor, std::vector<wire::TaskId>& above) const {
  for (const Task& call : actor.worker->tasks) {
    if (call.request.actor == actor.request.id) {
      above.push_back(call.request.id);
    }
  }
  if (const ActorTable::Entry* entry = tables_.actors.find(actor.request.id)) {
    above.insert(above.end(), entry->unsent.begin(), entry->unsent.end());
  }
}

/// Itself, and for an actor the waiting tasks that have its handle.
std::vector<wire::TaskId> DeadlockBreaker::dependants_of(const Task& queued) const {
  std::vector<wire::TaskId> dependants{queued.request.id};
  if (const ActorTable::Entry* actor = tables_.actors.find(queued.request.id)) {
    const wire::TaskId handle = actor->pool != wire::TaskId{} ? actor->pool : queued.request.id;
    std::ranges::copy_if(tables_.tasks.waiting(), std::back_inserter(dependants),
                         [&](wire::TaskId id) {
                           return std::ranges::any_of(
                               tables_.tasks.at(id)->kin->requests.held,
                               [&](const auto& entry) { return entry.second.task == handle; });
                         });
  }
  return dependants;
}

void DeadlockBreaker::add_actor(wire::TaskId handle, Holders& holders) const {
  const auto add_if_placed = [&](wire::TaskId id) {
    if (const auto task = tables_.tasks.find(id); task && (*task)->worker != nullptr) {
      holders.insert(id);
    }
  };
  if (const ActorTable::Pool* pool = tables_.actors.find_pool(handle)) {
    for (const auto& [replica, slot] : pool->replicas) {
      add_if_placed(replica);
    }
  } else {
    add_if_placed(handle);
  }
}

void DeadlockBreaker::add_holdings(const Task& waiting, Holders& holders) const {
  if (!waiting.queue->resources.empty()) {
    holders.insert(waiting.request.id);
  }
  for (const auto& [number, held] : waiting.kin->requests.held) {
    // A stream keeps its place as an actor does.
    if (const auto task = tables_.tasks.find(held.task);
        held.is_actor || (task && (*task)->yields())) {
      add_actor(held.task, holders);
    }
  }
}

void DeadlockBreaker::mark(const Holders& holders) {
  std::erase_if(marked_attempts_, [&](const auto& entry) {
    const std::optional<TaskRef> task = tables_.tasks.find(entry.first);
    const bool is_there = task && (*task)->worker != nullptr && (*task)->attempt == entry.second;
    if (is_there && !holders.contains(entry.first)) {
      tables_.effects.send((*task)->worker->id, wire::Stalled{(*task)->current(), false});
    }
    return !is_there || !holders.contains(entry.first);
  });
  for (const wire::TaskId id : holders) {
    const Task& task = *tables_.tasks.at(id);
    // One that has not started may yet move to another worker, with the same attempt.
    if (task.phase == Task::Phase::running && marked_attempts_.emplace(id, task.attempt).second) {
      tables_.effects.send(task.worker->id, wire::Stalled{task.current(), true});
    }
  }
}

void DeadlockBreaker::fail_with_siblings(const Task& victim) {
  ReadyQueue& queue = *victim.queue;
  const wire::TaskId id = victim.request.id;
  const wire::TaskId parent = parent_id(victim);
  const std::string message = fmt::format(
      "{} can never start: it needs {}, and too much of every worker is held by tasks that wait "
      "for it or its like, or by actors and streams that they or it will use\n"
      "  a waiting task lends out only its CPUs: give it less, or have it return its child's "
      "future\n"
      "  an actor that mostly waits can have cpus=0",
      victim.name(), queue.needs());
  for (auto next = queue.ready.begin(); next != queue.ready.end();) {
    const auto task = next++;
    if (task->request.id == id || (parent != wire::TaskId{} && parent_id(*task) == parent)) {
      fail(tables_, task, ErrorKind::limit_exceeded, message);
    }
  }
}

}  // namespace callsign::driver::schedule
