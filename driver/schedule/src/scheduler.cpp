#include "schedule/scheduler.hpp"

#include "actor_cycles.hpp"
#include "answers.hpp"
#include "cached_calls.hpp"
#include "children.hpp"
#include "deadlocks.hpp"
#include "endings.hpp"
#include "gang_places.hpp"
#include "gangs.hpp"
#include "pools.hpp"
#include "rebalancing.hpp"
#include "runs.hpp"
#include "sending.hpp"
#include "text/wording.hpp"
#include "turns.hpp"
#include "wait_reasons.hpp"

#include <fmt/core.h>

namespace callsign::driver {

using schedule::ReadyQueue;
using schedule::Tables;
using schedule::Task;
using schedule::TaskRef;
using schedule::Worker;

namespace {

void join_group(Tables& tables, Worker& worker, GroupId group) {
  if (tables.workers.join(worker, group)) {
    tables.queues.route_all(tables.now);
  }
}

/// It gets no new task.
void leave_group(Tables& tables, Worker& worker) {
  while (!worker.staging.empty()) {
    tables.tasks.move_to(tables.tasks.at(*worker.staging.rbegin()), Task::Phase::queued);
  }
  if (tables.workers.leave(worker)) {
    tables.queues.route_all(tables.now);
  }
}

/// A task that actors have left no room for comes back, to go elsewhere or to wait with a notice.
void take_load(Tables& tables, Worker& worker, wire::Load&& load) {
  const wire::Load before = std::exchange(worker.load, std::move(load));
  if (worker.load.actors_cpus != before.actors_cpus ||
      worker.load.actors_cpu_share != before.actors_cpu_share ||
      worker.load.actors_resources != before.actors_resources) {
    for (Task& task : worker.tasks) {
      if (task.phase == Task::Phase::sent && !task.settled &&
          !worker.fits_beside_reported_actors(*task.queue)) {
        recall(tables, task);
      }
    }
  }
  tables.workers.rerank(worker);
}

template <class Kind>
concept IsAnswer = requires(Tables& tables, TaskRef task, Kind fields) {
  schedule::on_answer(tables, task, std::move(fields));
};

template <class Kind>
concept IsRankAnswer = requires(Tables& tables, TaskRef task, Kind fields) {
  schedule::on_rank_answer(tables, task, std::move(fields));
};

template <class Kind>
void take_answer(Tables& tables, TaskRef task, Kind fields) {
  if constexpr (IsRankAnswer<Kind>) {
    if (task->kin && gang_of(tables, *task) != nullptr) {
      return schedule::on_rank_answer(tables, task, std::move(fields));
    }
  }
  if constexpr (IsAnswer<Kind>) {
    schedule::on_answer(tables, task, std::move(fields));
  }
}

/// Its gangs must move, its replicas take no more calls, and its tasks fetch through the driver.
void wake_for_drain(Tables& tables, const Worker& worker) {
  for (const Task& task : worker.tasks) {
    if (task.kin) {
      tables.dependencies.wake(task.request.id);
    }
    if (const Task* gang = gang_of(tables, task)) {
      tables.dependencies.wake(gang->request.id);
    } else if (task.role() == Role::constructor) {
      tables.actors.wake(task.request.id);
    }
  }
}

/// Empty unless a worker has the task.
std::optional<TaskRef> find_sent(const Tables& tables, wire::TaskId id) {
  const std::optional<TaskRef> task = tables.tasks.find(id);
  return task && (*task)->worker != nullptr ? task : std::nullopt;
}

std::string describe_timeout(const Task& task) {
  const char* waiting = "while it waited for its inputs";
  if (task.phase == Task::Phase::queued) {
    waiting = "while it waited for a free worker";
  } else if (task.role() == Role::method) {
    waiting = "while it waited for its actor or its inputs";
  } else if (task.kin && task.kin->gang) {
    waiting = task.kin->gang->phase < schedule::Gang::Phase::running
                  ? "while it waited for a place for each of its ranks"
                  : "while its ranks ran";
  } else if (task.cached() != nullptr &&
             task.cached()->phase != schedule::CachedCall::Phase::running) {
    waiting = "while it waited for its inputs or its cached result";
  } else if (task.has_delegated()) {
    waiting = "while it waited for the task whose future it had returned";
  }
  return fmt::format(
      "{} reached its timeout of {} {}", task.name(),
      describe_duration(to_duration(task.request.options.timeout.value_or(Seconds()))),
      task.worker != nullptr ? "at worker " + task.worker->name : waiting);
}

}  // namespace

Scheduler::Scheduler(const DriverOptions& options, std::uint64_t identity, Effects& effects,
                     Tracer* tracer, ResultCache* cache)
    : tables_(new Tables{effects, tracer, identity,
                         schedule::WorkerTable(options.allow_mixed_builds), cache}),
      wait_reasons_(
          std::make_unique<schedule::WaitReasons>(*tables_, to_duration(worker_wait_of(options)))),
      deadlocks_(std::make_unique<schedule::DeadlockBreaker>(*tables_)) {}

Scheduler::~Scheduler() = default;

void Scheduler::advance(Time now) { tables_->now = now; }

void Scheduler::worker_joined(WorkerId id, const wire::Welcome& welcome) {
  const auto [worker, group] = tables_->workers.add(id, welcome);
  join_group(*tables_, worker, group);
  for (const wire::VariantName variant : welcome.variants) {
    tables_->kernels.add(worker, variant);
  }
  for (const std::string& disagreement : functions().disagreements(group)) {
    tables_->effects.notice(fmt::format("leaving out worker {} for {}", worker.name, disagreement));
  }
}

void Scheduler::worker_lost(WorkerId id, const std::string& reason, bool drained) {
  Tables& tables = *tables_;
  Worker& worker = tables.workers.at(id);
  const std::string news = drained ? fmt::format("worker {} has stopped: {}", worker.name, reason)
                                   : fmt::format("lost worker {} with {}: {}", worker.name,
                                                 counted(worker.tasks.size(), "task"), reason);
  worker.is_lost = true;
  wait_reasons_->note_loss(news);
  tables.effects.notice(news);
  leave_group(tables, worker);
  tables.objects.worker_lost(id, fmt::format("with worker {} ({})", worker.name, reason));
  // Newest first, since each goes to the front of its queue.
  while (!worker.tasks.empty()) {
    const auto task = std::prev(worker.tasks.end());
    const auto loss = [&] {
      return fmt::format("{} lost its worker, {}: {}", task->name(), worker.name, reason);
    };
    if (gang_of(tables, *task) != nullptr) {
      drained ? on_rank_answer(tables, task, wire::Returned{task->current()})
              : on_rank_answer(tables, task,
                               wire::Failure{task->current(), ErrorKind::worker_lost, loss()});
    } else if (drained) {
      requeue(tables, task);
    } else if ((task->went_ahead || task->rows() > 1) && task->may_go_ahead()) {
      task->was_stranded = true;
      ++task->attempt;
      requeue(tables, task);
    } else {
      retry_or_fail(tables, task, ErrorKind::worker_lost, loss());
    }
  }
  tables.kernels.worker_lost(worker);
  tables.workers.erase(id);
}

void Scheduler::receive(WorkerId id, wire::Message&& message) {
  Tables& tables = *tables_;
  Worker& worker = tables.workers.at(id);
  const auto handle = [&]<class Kind>(Kind& fields) {
    if constexpr (IsAnswer<Kind> || IsRankAnswer<Kind>) {
      // An answer about any other attempt is late or repeated.
      if (const auto task = tables.tasks.find(fields.attempt.task);
          task && (*task)->worker == &worker && (*task)->attempt == fields.attempt.number) {
        take_answer(tables, *task, std::move(fields));
      }
    } else if constexpr (std::is_same_v<Kind, wire::Load>) {
      take_load(tables, worker, std::move(fields));
    } else if constexpr (std::is_same_v<Kind, wire::Holding>) {
      tables.objects.receive(id, fields, tables.now);
    } else if constexpr (std::is_same_v<Kind, wire::Object>) {
      tables.objects.receive(id, std::move(fields));
    } else if constexpr (std::is_same_v<Kind, wire::Draining>) {
      leave_group(tables, worker);
      tables.objects.worker_draining(id, worker.name);
      wake_for_drain(tables, worker);
    } else if constexpr (std::is_same_v<Kind, wire::Reloaded>) {
      if (fields.problem.empty() && worker.group != nullptr) {
        const GroupId group = tables.workers.group_after_reload(worker, fields.catalog);
        leave_group(tables, worker);
        join_group(tables, worker, group);
      }
    } else {
      throw BadMessage("a driver doesn't take this kind of message now");
    }
  };
  std::visit(handle, message);
}

const PinnedFunction& Scheduler::pin(std::string_view name) {
  return tables_->workers.functions().pin(name);
}

void Scheduler::unpin_all() { tables_->workers.functions().unpin_all(); }

void Scheduler::submit(TaskRequest&& request, wire::VariantName variant) {
  admit(*tables_, tables_->tasks.add(std::move(request), variant));
}

void Scheduler::submit(TaskRequest&& request, wire::VariantName variant, Supervision supervision) {
  const auto task = tables_->tasks.add(std::move(request), variant);
  task->attempt = supervision.attempts;
  task->make_extras().checkpoint = std::move(supervision.checkpoint);
  task->make_extras().listener = std::move(supervision.listener);
  admit(*tables_, task);
}

void Scheduler::acknowledge(const wire::Attempt& attempt) {
  if (const auto task = find_sent(*tables_, attempt.task);
      task && (*task)->attempt == attempt.number) {
    tables_->effects.send((*task)->worker->id, wire::Acknowledged{attempt});
  }
}

void Scheduler::cancel(wire::TaskId id) {
  // One that makes a lost result again has the id of a task that its caller saw finish.
  if (const auto task = tables_->tasks.find(id); task && !(*task)->recomputes()) {
    give_up(*tables_, *task, ErrorKind::cancelled, (*task)->name() + " was cancelled");
  }
}

void Scheduler::cancel(const RowGroup& rows) {
  for (const wire::TaskId id : std::vector(rows.tasks.begin(), rows.tasks.end())) {
    cancel(id);
  }
}

void Scheduler::suspend(wire::TaskId id) {
  if (const auto gang = tables_->tasks.find(id); gang && suspend_gang(*tables_, **gang)) {
    return;
  }
  const std::optional<TaskRef> task = find_sent(*tables_, id);
  if (!task) {
    return cancel(id);
  }
  (*task)->is_suspended = true;
  tables_->effects.send((*task)->worker->id, wire::Suspend{{id, (*task)->attempt}});
}

void Scheduler::item_taken(wire::TaskId id) {
  if (const auto task = find_sent(*tables_, id)) {
    tables_->effects.send((*task)->worker->id, wire::Taken{{id, (*task)->attempt}});
  }
}

void Scheduler::release_actor(wire::TaskId constructor) { tables_->actors.release(constructor); }

void Scheduler::want_result(wire::TaskId id) {
  if (const auto task = tables_->tasks.find(id)) {
    tables_->dependencies.want(*(*task)->request.slot, CacheNote::Want::by_reader);
  }
}

void Scheduler::looked_up(wire::TaskId id, ResultCache::Finding&& finding) {
  if (const auto task = tables_->tasks.find(id);
      task && take_finding(*tables_, *task, std::move(finding))) {
    enqueue(*tables_, *task);
  }
}

void Scheduler::summarized(std::uint64_t ticket, std::shared_ptr<const ValueSummary> summary) {
  take_summary(*tables_, ticket, std::move(summary));
}

void Scheduler::stored(wire::TaskId id, std::shared_ptr<const ValueSummary> summary) {
  if (const auto task = tables_->tasks.find(id); task && (*task)->cached() != nullptr) {
    result_stored(*tables_, **task, std::move(summary));
  }
}

bool Scheduler::wind_down() {
  Tables& tables = *tables_;
  for (auto& [id, worker] : tables.workers.all()) {
    for (auto task = worker.tasks.begin(); task != worker.tasks.end(); ++task) {
      if (!task->settled && task->yields() && !task->request.is_internal) {
        give_up(tables, task, ErrorKind::cancelled,
                task->name() + " was cancelled: the cluster was closed");
      }
    }
  }
  const auto& waiting = tables.queues.waiting();
  if (std::ranges::any_of(waiting, [&](const auto& entry) {
        const ReadyQueue& queue = *entry.second;
        return !queue.ready.empty() && !queue.routes.empty() &&
               tables.placement.is_crowded_out(queue);
      })) {
    // Those that wait to be built go only if the actors in their way are other drivers'.
    const auto& actors = tables.actors.all();
    const bool has_own = std::ranges::any_of(
        actors, [this](const auto& actor) { return worker_of(actor.first).has_value(); });
    for (const auto& [id, actor] : actors) {
      if (actor.alive || !has_own) {
        release_actor(actor.pool != wire::TaskId{} ? actor.pool : id);
      }
    }
    release_idle_cycles(tables);
  }
  return std::ranges::any_of(tables.tasks.all(), [&](const auto& entry) {
    const Task& task = *entry.second;
    return !task.settled && !task.yields() && !task.is_dormant() &&
           !(task.role() == Role::constructor && tables.actors[entry.first].alive);
  });
}

void Scheduler::cancel_all(const std::string& reason) {
  settle_unread_results(*tables_);
  for (auto entry = tables_->tasks.all().begin(); entry != tables_->tasks.all().end();) {
    const auto task = (entry++)->second;
    give_up(*tables_, task, ErrorKind::cancelled,
            fmt::format("{} was cancelled: {}", task->name(), reason));
  }
}

Scheduler::Stopping Scheduler::stopping() const {
  Stopping counts{tables_->tasks.all().size()};
  for (const auto& [id, task] : tables_->tasks.all()) {
    if (task->lingers) {
      ++counts.lingering;
      counts.cleaning_up += task->noticed ? 1 : 0;
      counts.longest_grace = std::max<Duration>(counts.longest_grace, task->request.options.grace);
    }
  }
  return counts;
}

void Scheduler::abandon_all(const std::string& reason) {
  tables_->objects.abandon_wants(reason);
  cancel_all(reason);
}

void Scheduler::tick() {
  Tables& tables = *tables_;
  while (const std::optional<TaskRef> task = tables.tasks.next_overdue()) {
    give_up(tables, *task, ErrorKind::task_timeout, describe_timeout(**task));
  }
  for (const auto& [first, queue] : tables.queues.waiting()) {
    if (!queue->ready.empty()) {
      tables.placement.search_further(*queue);
      wait_reasons_->check(*queue);
    }
  }
  deadlocks_->tick();
  report_waits_for_own_calls(tables);
  drop_unwanted_results(tables);
  tick_gangs(tables);
  promote_gangs(tables);
  relieve_parents(tables);
  rebalance_pools(tables);
  send_ready_tasks(tables, SIZE_MAX);
  rebalance(tables, false);
  rebalance(tables, true);
  tables.queues.trim();
}

void Scheduler::dispatch() {
  // Tasks that each need another amount of memory each have a queue. Only a tick passes them all.
  constexpr std::size_t most_blocked_queues = 64;
  send_ready_tasks(*tables_, most_blocked_queues);
  rebalance(*tables_, false);
}

std::uint64_t Scheduler::wanted_workers() const {
  std::uint64_t cpus = 0;
  Resources resources;
  // A parked task may wait for a lost input, which it takes a worker to make again.
  std::uint64_t least =
      tables_->tasks.all().size() > tables_->tasks.cached_calls().dormant.size() ? 1 : 0;
  for (const auto& [first, queue] : tables_->queues.waiting()) {
    const std::uint64_t count = queue->ready_calls() * std::max(queue->ranks, 1U);
    cpus += count * queue->cpus + (count * queue->cpu_share + whole_unit - 1) / whole_unit;
    for (const auto& [kind, amount] : queue->resources) {
      resources[kind] += count * amount;
    }
    // Ranks that each leave some of a worker unused need more workers than their sum says.
    if (queue->ranks > 0 && count > 0 && !queue->routes.empty()) {
      const std::uint64_t each =
          room_when_empty(*queue->routes[0].group->ranks.begin()->worker, *queue);
      least = std::max(least, (queue->ranks + each - 1) / each);
    }
  }
  return std::max(tables_->workers.workers_needed(cpus, std::move(resources)), least);
}

std::uint64_t Scheduler::total_cpus() const { return tables_->workers.total_cpus(); }

Room Scheduler::room_for(const PinnedFunction& function, const TaskOptions& options) const {
  const auto cpus = static_cast<std::uint32_t>(options.cpus);
  Room room;
  for (const FunctionDirectory::Route& route :
       functions().routes(function, cpus, options.resources)) {
    const std::set<schedule::Rank>& ranks = tables_->workers.group(route.group).ranks;
    const wire::Capacity& capacity = ranks.begin()->worker->capacity;
    std::uint64_t each = capacity.cpus / std::max(cpus, 1U);
    for (const auto& [kind, amount] : options.resources) {
      each = std::min(each, amount_of(capacity.resources, kind) / amount);
    }
    room.workers += ranks.size();
    room.slots += ranks.size() * each;
  }
  room.slots /= static_cast<std::uint64_t>(std::max(options.ranks, 1));
  return room;
}

void Scheduler::expect_workers(std::uint64_t most) { wait_reasons_->expect_workers(most); }

Waits Scheduler::waits() { return wait_reasons_->waits(); }

std::optional<WorkerId> Scheduler::worker_of(wire::TaskId id) const {
  const std::optional<TaskRef> task = find_sent(*tables_, id);
  return task ? std::optional((*task)->worker->id) : std::nullopt;
}

const FunctionDirectory& Scheduler::functions() const { return tables_->workers.functions(); }

Objects& Scheduler::objects() { return tables_->objects; }

bool Scheduler::has_tasks() const { return !tables_->tasks.all().empty(); }

bool Scheduler::holds_nothing() const {
  return !has_tasks() && tables_->actors.all().empty() && tables_->actors.pools().empty() &&
         !tables_->actors.has_handles() && tables_->objects.size() == 0;
}

}  // namespace callsign::driver
