#include "pools.hpp"

#include "rebalancing.hpp"
#include "text/wording.hpp"

#include <fmt/core.h>

#include <queue>

namespace callsign::driver::schedule {
namespace {

using Pool = ActorTable::Pool;

bool takes_calls(Tables& tables, wire::TaskId id, const ActorTable::Entry* replica) {
  const std::optional<TaskRef> constructor = tables.tasks.find(id);
  return replica != nullptr && replica->alive && replica->stale == 0 && constructor &&
         !(*constructor)->settled && (*constructor)->worker->group != nullptr;
}

void take_back_unsent(Tables& tables, ActorTable::Entry& replica) {
  for (const wire::TaskId id : std::exchange(replica.unsent, {})) {
    tables.actors.line_up(*tables.tasks.at(id));
  }
}

void forget_lost_replicas(Tables& tables, Pool& pool) {
  for (auto next = pool.replicas.begin(); next != pool.replicas.end();) {
    const auto replica = next++;
    const std::shared_ptr<const Cause> cause = replica->second->cause;
    if (!cause) {
      continue;
    }
    pool.replicas.erase(replica);
    if (cause->kind != ErrorKind::cancelled && !pool.replicas.empty()) {
      tables.effects.notice(fmt::format("a pool goes on with {}: {}",
                                        counted(pool.replicas.size(), "replica"),
                                        abridge(cause->message, kibibyte)));
    }
  }
}

/// A call waits behind others only if it is short, and could be run again for free.
bool may_follow(const Task& call, std::size_t ahead) {
  return ahead == 0 || (ahead < max_sent_calls && call.may_go_ahead() && !call.yields() &&
                        call.queue->estimate.get() * (ahead + 1) <= horizon);
}

}  // namespace

std::vector<TaskRef> add_replicas(Tables& tables, Task& first) {
  const wire::TaskId id = first.request.id;
  Pool& pool = tables.actors.add_pool(id);
  pool.replicas.emplace(id, first.request.slot);
  tables.actors[id].pool = id;
  std::vector<TaskRef> others;
  for (int count = 1; count < first.request.options.replicas; ++count) {
    TaskRequest request = first.request;
    request.id = tables.effects.next_task_id();
    request.slot = std::make_shared<Outcome>();
    request.is_internal = true;
    pool.replicas.emplace(request.id, request.slot);
    const auto replica = others.emplace_back(tables.tasks.add(std::move(request)));
    tables.actors[replica->request.id].pool = id;
    if (Task* parent = tables.tasks.families().parent_of(first)) {
      tables.tasks.families().adopt(*parent, *replica);
    }
  }
  return others;
}

void serve_pool(Tables& tables, wire::TaskId id) {
  Pool* pool = tables.actors.find_pool(id);
  if (pool == nullptr) {
    return;
  }
  using Load = std::pair<std::size_t, wire::TaskId>;
  std::priority_queue<Load, std::vector<Load>, std::greater<>> least_loaded;
  for (const auto& [constructor, slot] : pool->replicas) {
    ActorTable::Entry* replica = tables.actors.find(constructor);
    if (takes_calls(tables, constructor, replica)) {
      least_loaded.emplace(replica->sent + replica->unsent.size(), constructor);
    } else if (replica != nullptr && !replica->unsent.empty()) {
      take_back_unsent(tables, *replica);
      tables.actors.wake(constructor);
    }
    if (replica != nullptr && pool->released && pool->calls == 0 &&
        !std::exchange(replica->released, true)) {
      tables.actors.wake(constructor);
    }
  }
  forget_lost_replicas(tables, *pool);
  if (pool->replicas.empty()) {
    const std::set<wire::TaskId> stranded = std::move(pool->unassigned);
    tables.actors.erase_pool(id);
    for (const wire::TaskId call : stranded) {
      tables.actors.line_up(*tables.tasks.at(call));
    }
    return;
  }
  while (!pool->unassigned.empty() && !least_loaded.empty()) {
    Task& call = *tables.tasks.at(*pool->unassigned.begin());
    const auto [ahead, constructor] = least_loaded.top();
    if (!may_follow(call, ahead)) {
      return;
    }
    call.request.actor = constructor;
    tables.actors[constructor].unsent.insert(pool->unassigned.extract(pool->unassigned.begin()));
    tables.actors.wake(constructor);
    least_loaded.pop();
    least_loaded.emplace(ahead + 1, constructor);
  }
}

void rebalance_pools(Tables& tables) {
  for (const auto& [id, pool] : tables.actors.pools()) {
    const bool has_idle = std::ranges::any_of(pool.replicas, [&](const auto& entry) {
      const ActorTable::Entry* replica = tables.actors.find(entry.first);
      return takes_calls(tables, entry.first, replica) &&
             replica->sent + replica->unsent.size() == 0;
    });
    for (auto entry = pool.replicas.begin(); has_idle && entry != pool.replicas.end(); ++entry) {
      ActorTable::Entry* replica = tables.actors.find(entry->first);
      if (!takes_calls(tables, entry->first, replica) || replica->sent == 0) {
        continue;
      }
      take_back_unsent(tables, *replica);
      bool is_first = true;
      for (Task& call : tables.tasks.at(entry->first)->worker->tasks) {
        if (call.request.actor == entry->first && !std::exchange(is_first, false) &&
            call.went_ahead && !call.settled && call.phase != Task::Phase::recalled) {
          recall(tables, call);
        }
      }
    }
  }
}

}  // namespace callsign::driver::schedule
