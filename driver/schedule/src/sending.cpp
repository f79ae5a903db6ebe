#include "sending.hpp"

#include "cached_calls.hpp"
#include "children.hpp"
#include "endings.hpp"
#include "gangs.hpp"
#include "pools.hpp"
#include "runs.hpp"
#include "text/wording.hpp"

#include <fmt/core.h>

namespace callsign::driver::schedule {
namespace {

void send(Tables& tables, TaskRef task, Worker& worker, const ReadyQueue::Route& route) {
  const ReadyQueue& queue = *task->queue;
  const TaskRequest& request = task->request;
  tables.tasks.unstage(*task);
  wire::Message message(std::in_place_type<wire::Call>);
  auto& call = std::get<wire::Call>(message);
  call.function = route.function;
  describe_call(tables, *task, worker, call);
  if (TaskListener* listener = task->listener()) {
    listener->sending(call, *worker.own_id);
  }
  if (task->role() == Role::constructor) {
    tables.actors[request.id].build = route.build;
  }
  task->went_ahead = task->role() == Role::method ? tables.actors[request.actor].sent > 0
                                                  : !worker.has_room_to_start(queue);
  tables.tasks.assign(task, worker, call.payload_bytes());
  if (tables.tracer != nullptr) {
    tables.tracer->sent(call, worker.id, worker.name);
  }
  tables.effects.send(worker.id, std::move(message));
}

/// Acts on what is known of a task's inputs. If this returns false, the task may have gone.
bool heed(Tables& tables, TaskRef task, const Dependencies::Status& status) {
  if (status.error) {
    give_up(tables, task, status.error->kind, status.error->message, status.first_cause);
  } else if (status.is_input_lost) {
    tables.tasks.move_to(task, Task::Phase::parked);
  }
  return status.is_ready;
}

bool are_inputs_made(Tables& tables, TaskRef task) {
  return heed(tables, task, Dependencies::gather(*task));
}

bool are_inputs_at(Tables& tables, TaskRef task, const Worker* worker) {
  return heed(tables, task, tables.dependencies.bring(*task, worker, tables.now));
}

/// For a parked task that has news of its inputs.
void reconsider(Tables& tables, TaskRef task) {
  if (task->has_delegated()) {
    return task->kin->gang ? advance_gang(tables, task) : finish_forwarding(tables, task);
  }
  if (task->cached() != nullptr && task->cached()->is_held()) {
    if (advance_cached_call(tables, task)) {
      enqueue(tables, task);
    }
    return;
  }
  if (!are_inputs_made(tables, task)) {
    return;
  }
  if (task->role() == Role::method) {
    const bool has_no_replica = task->request.actor == wire::TaskId{};
    return has_no_replica ? tables.actors.line_up(*task) : tables.actors.wake(task->request.actor);
  }
  Worker* worker = task->extras->staging_at;
  if (!are_inputs_at(tables, task, worker)) {
    return;
  }
  // A staged constructor is counted among the worker's actors already.
  if (worker != nullptr && worker->admits(*task) &&
      (task->may_go_ahead() || task->queue->cpus == 0 ||
       worker->cpus + task->queue->cpus <= worker->capacity.cpus) &&
      (task->role() == Role::constructor || worker->fits_beside_actors(*task->queue))) {
    send(tables, task, *worker, *task->queue->route_to(*worker));
  } else {
    tables.tasks.move_to(task, Task::Phase::queued);
  }
}

/// Returns false if the task must wait, or has failed.
bool send_method(Tables& tables, TaskRef task, Worker& worker, const ActorTable::Entry& actor) {
  const PinnedFunction& method = *task->request.function;
  const auto offer = actor.build->find(method.signature.name);
  if (offer == actor.build->end() || offer->second.fingerprint != method.fingerprint) {
    give_up(tables, task, ErrorKind::build_mismatch,
            fmt::format("{} is not a method of this actor, which is of another build",
                        method.signature.text()));
    return false;
  }
  if (!are_inputs_made(tables, task) || !are_inputs_at(tables, task, &worker) ||
      (actor.sent > 0 && !task->may_go_ahead())) {
    return false;
  }
  if (!worker.admits(*task)) {
    worker.stalled_actors.insert(task->request.actor);
    return false;
  }
  send(tables, task, worker, {worker.group, offer->second.index, actor.build});
  tables.workers.set_phase(*task, Task::Phase::running);
  return true;
}

/// Sends the actor its calls in order, or fails them if it has gone for good.
void serve_actor(Tables& tables, wire::TaskId id) {
  ActorTable::Entry* actor = tables.actors.find(id);
  if (actor == nullptr) {
    return;
  }
  const std::optional<TaskRef> constructor = tables.tasks.find(id);
  const bool has_pool = tables.actors.find_pool(actor->pool) != nullptr;
  if (has_pool) {
    tables.actors.wake_pool(actor->pool);
  }
  if (!constructor || (*constructor)->settled) {
    for (const wire::TaskId call :
         has_pool ? std::exchange(actor->unsent, {}) : std::set<wire::TaskId>()) {
      tables.actors.line_up(*tables.tasks.at(call));
    }
    while (!actor->unsent.empty()) {
      const auto task = tables.tasks.at(*actor->unsent.begin());
      const std::shared_ptr<const Cause> cause = task->request.actor_slot->cause;
      give_up(tables, task, cause->kind,
              fmt::format("{} failed, since its actor is gone: {}", task->name(), cause->message),
              cause);
    }
    if (actor->sent == 0) {
      tables.actors.erase(id);
    }
    return;
  }
  Worker* worker = (*constructor)->worker;
  while (actor->alive && worker->group != nullptr && actor->stale == 0 &&
         actor->sent < max_sent_calls && !actor->unsent.empty() &&
         send_method(tables, tables.tasks.at(*actor->unsent.begin()), *worker, *actor)) {
    actor->unsent.erase(actor->unsent.begin());
    ++actor->sent;
  }
  if (actor->released && actor->unsent.empty() && actor->sent == 0) {
    give_up(tables, *constructor, ErrorKind::cancelled, (*constructor)->name() + " was released");
  }
}

/// Does one piece of what earlier events have left to do. Returns false if there is none.
bool follow_up(Tables& tables) {
  if (const std::optional<wire::TaskId> id = tables.tasks.families().take_doomed()) {
    if (const auto task = tables.tasks.find(*id); task && !(*task)->recomputes()) {
      give_up(tables, *task, ErrorKind::cancelled,
              (*task)->name() + " was cancelled with the task that started it");
    }
    return true;
  }
  if (const std::optional<wire::TaskId> id = tables.dependencies.take_woken()) {
    if (const auto task = tables.tasks.find(*id); task && (*task)->phase == Task::Phase::parked) {
      reconsider(tables, *task);
    } else if (task && (*task)->worker != nullptr && (*task)->kin) {
      serve_fetches(tables, **task);
    }
    return true;
  }
  if (tables.dependencies.wake_for_changed_object()) {
    return true;
  }
  if (const std::optional<wire::TaskId> actor = tables.actors.take_woken()) {
    serve_actor(tables, *actor);
    return true;
  }
  if (const std::optional<wire::TaskId> pool = tables.actors.take_woken_pool()) {
    serve_pool(tables, *pool);
    return true;
  }
  std::vector<Lineage> lost = tables.objects.take_recomputations();
  for (Lineage& lineage : lost) {
    const auto task = tables.tasks.add(std::move(lineage.request));
    task->attempt = lineage.attempt;
    task->failures = lineage.failures;
    task->make_extras().recomputes = true;
    admit(tables, task);
  }
  return !lost.empty();
}

void refuse_too_large(Tables& tables, TaskRef task, const Worker& worker) {
  fail(tables, task, ErrorKind::limit_exceeded,
       fmt::format("{} was given {}, and worker {} takes at most {}", task->name(),
                   describe_bytes(largest_payload(*task)), worker.name,
                   describe_bytes(worker.capacity.max_payload_bytes)));
}

void place_gang(Tables& tables, TaskRef task) {
  std::erase_if(task->kin->withdrawn,
                [&](const Gang::Rank& rank) { return !tables.tasks.find(rank.task); });
  if (!task->kin->withdrawn.empty()) {
    return tables.placement.block(*task->queue, true);
  }
  const std::vector<Worker*> places = tables.placement.choose_for_gang(*task->queue);
  for (const Worker* worker : places) {
    if (largest_payload(*task) > worker->capacity.max_payload_bytes) {
      return refuse_too_large(tables, task, *worker);
    }
  }
  if (!places.empty() && are_inputs_at(tables, task, nullptr)) {
    reserve_gang(tables, task, places);
  }
}

/// The queue's first task leaves it, or the queue is blocked.
void place_first(Tables& tables, ReadyQueue& queue) {
  using Kind = Placement::Decision::Kind;
  const auto task = queue.ready.begin();
  if (queue.ranks > 0) {
    return place_gang(tables, task);
  }
  if (task->rows() > 1) {
    cut_run(tables, *task);
  }
  const auto [kind, best] = tables.placement.choose(queue);
  if (kind == Kind::too_large) {
    refuse_too_large(tables, task, *best);
  } else if (kind == Kind::place && task->stored().empty()) {
    send(tables, task, *best, *queue.route_to(*best));
  } else if (kind == Kind::place && are_inputs_at(tables, task, nullptr)) {
    if (Worker* worker = tables.placement.choose_near_inputs(*task, *best)) {
      tables.tasks.stage(task, *worker);
      reconsider(tables, task);
    }
  }
}

void place_in_turn(Tables& tables, std::size_t most_blocked) {
  const ReadyQueues::Waiting& waiting = tables.queues.waiting();
  for (auto next = waiting.begin(); next != waiting.end() && most_blocked > 0;) {
    auto place = *next;
    ReadyQueue& queue = *place.second;
    const auto first = [&] { return queue.ready.front().turn(); };
    if (tables.placement.is_blocked(queue)) {
      ++next;
      --most_blocked;
      continue;
    }
    if (!queue.ready.empty() && first() == place.first) {
      const std::optional<Turn> rival =
          ++next != waiting.end() ? std::optional(next->first) : std::nullopt;
      do {
        place_first(tables, queue);
      } while (!queue.ready.empty() && !tables.placement.is_blocked(queue) &&
               (!rival || first() < *rival));
    }
    tables.queues.relist(queue);
    place.first = std::min(place.first, queue.listed.value_or(place.first));
    next = waiting.lower_bound(place);
  }
}

}  // namespace

void enqueue(Tables& tables, TaskRef task) {
  const TaskRequest& request = task->request;
  if (!request.inputs.empty() || task->yields()) {
    task->make_extras();
  }
  if (request.inputs.empty() && task->role() != Role::method) {
    return tables.tasks.move_to(task, Task::Phase::queued);
  }
  // A pool's calls have no order, so one that waits for its inputs keeps no place.
  if (task->role() == Role::method && (request.pool == wire::TaskId{} || request.inputs.empty())) {
    tables.actors.line_up(*task);
  }
  if (!request.inputs.empty()) {
    tables.dependencies.add(*task);
  }
}

void describe_call(Tables& tables, Task& task, const Worker& worker, wire::Call& call) {
  const ReadyQueue& queue = *task.queue;
  const TaskRequest& request = task.request;
  call.attempt = task.current();
  call.arguments = request.arguments;
  call.cpus = queue.cpus;
  call.cpu_share = queue.cpu_share;
  call.fresh_process = request.options.fresh_process;
  call.parent = request.parent;
  call.depth = request.depth;
  call.rows = task.rows() > 1 ? task.rows() : 0;
  call.rows_done = task.rows_done();
  call.resources = queue.resources;
  call.grace = request.options.grace;
  if (const std::optional<Seconds> limit = request.options.run_timeout) {
    call.run_timeout = std::chrono::ceil<std::chrono::milliseconds>(to_duration(*limit));
  }
  call.result_name = request.options.by_value ? wire::ObjectName() : tables.result_name_of(task);
  call.actor = request.actor;
  call.variant = worker.lacks_variant(queue) ? queue.variant : wire::VariantName::none;
  if (task.extras) {
    if (task.extras->is_probe) {
      call.cache_step = wire::CacheStep::probe;
    } else if (task.cached() != nullptr && !task.cached()->entry.empty()) {
      call.cache_step = wire::CacheStep::run;
    }
    call.checkpoint = task.extras->checkpoint;
    call.inputs = task.extras->inputs;
    call.stored = task.extras->stored;
    for (const wire::ObjectName name : call.stored) {
      tables.objects.mark_read(name);
    }
    task.extras->of_attempt = task.extras->at_checkpoint;
    task.extras->uncommitted = {};
  }
}

void admit(Tables& tables, TaskRef task) {
  TaskRequest& request = task->request;
  if (request.options.ranks > 0) {
    task->make_kin().gang_nanos = tables.effects.wall_time();
  }
  if (task->role() == Role::constructor && !request.is_internal) {
    tables.actors.add_handle(request.id, true);
  }
  if (ActorTable::Pool* pool =
          task->role() == Role::method ? tables.actors.find_pool(request.actor) : nullptr) {
    ++pool->calls;
    request.pool = std::exchange(request.actor, {});
  }
  if (request.options.cache && tables.cache != nullptr && !task->recomputes() &&
      hold_cached_call(tables, *task)) {
    return;
  }
  enqueue(tables, task);
  if (task->role() == Role::constructor && request.options.replicas > 1) {
    for (const TaskRef replica : add_replicas(tables, *task)) {
      enqueue(tables, replica);
    }
  }
}

void send_ready_tasks(Tables& tables, std::size_t most_blocked) {
  for (bool has_changed = true; has_changed;) {
    while (follow_up(tables)) {
    }
    tables.placement.begin_pass();
    place_in_turn(tables, most_blocked);
    has_changed = follow_up(tables);
  }
}

}  // namespace callsign::driver::schedule
