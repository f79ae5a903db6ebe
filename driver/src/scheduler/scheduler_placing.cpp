// How the Scheduler chooses workers, and takes tasks back from busy ones.
#include "scheduler/scheduler.hpp"

#include "text/wording.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace callsign::driver {
namespace {

/// Less work than this is done sooner than it is moved.
constexpr std::chrono::milliseconds worth_moving{2};
/// What a byte is taken to cost on its way to another worker.
constexpr std::chrono::nanoseconds time_per_byte{1};

}  // namespace

/// Tasks that each need another amount of memory each have a lane. So after an event, only so many
/// lanes that must wait are passed. A tick passes them all.
void Scheduler::dispatch() { dispatch(64); }

void Scheduler::dispatch(std::size_t most_blocked) {
  for (bool changed = true; changed;) {
    while (follow_up()) {
    }
    ++pass_;
    place_from_lanes(most_blocked);
    changed = follow_up();
  }
  rebalance(false);
}

/// The oldest task first.
void Scheduler::place_from_lanes(std::size_t most_blocked) {
  for (auto next = waiting_lanes_.begin(); next != waiting_lanes_.end() && most_blocked > 0;) {
    auto place = *next;
    Lane& lane = *place.second;
    const auto first = [&] { return lane.queue.front().request.id; };
    if (lane.blocked_in_pass == pass_) {
      ++next;
      --most_blocked;
      continue;
    }
    if (!lane.queue.empty() && first() == place.first) {
      const wire::TaskId rival =
          ++next != waiting_lanes_.end() ? next->first : wire::TaskId{UINT64_MAX};
      do {
        place_next(lane);
      } while (!lane.queue.empty() && lane.blocked_in_pass != pass_ && first() < rival);
    }
    relist(lane);
    place.first = std::min(place.first, lane.listed.value_or(place.first));
    next = waiting_lanes_.lower_bound(place);
  }
}

void Scheduler::relist(Lane& lane) {
  const std::optional<wire::TaskId> key =
      lane.queue.empty() ? std::nullopt : std::optional(lane.queue.front().request.id);
  if (lane.listed && lane.listed != key) {
    waiting_lanes_.erase({*lane.listed, &lane});
  }
  if (key && lane.listed != key) {
    waiting_lanes_.emplace(*key, &lane);
  }
  lane.listed = key;
}

/// Younger tasks must not fill the room that this lane waits for: its pools' CPUs, or else only
/// the other resources that it needs.
void Scheduler::block(Lane& lane, bool with_pools) {
  lane.blocked_in_pass = pass_;
  for (const Lane::Route& route : lane.routes) {
    Pool& pool = *route.pool;
    if (with_pools) {
      pool.blocked_in_pass = pass_;
    } else if (has_room_beside_actors(pool, lane)) {
      if (std::exchange(pool.awaited_in_pass, pass_) != pass_) {
        pool.awaited.clear();
      }
      add(pool.awaited, lane.resources);
    }
  }
}

/// For a worker that was not found by its rank.
bool Scheduler::can_take(const Task& task, const Worker& worker) const {
  const Lane& lane = *task.lane;
  return lane.route_to(worker) != nullptr && worker.pool->blocked_in_pass != pass_ &&
         worker.fits_beside_actors(lane) && worker.has_all_of(lane.resources) &&
         worker.admits(task) && !awaits_compile(task, worker);
}

void Scheduler::place_next(Lane& lane) {
  const auto task = lane.queue.begin();
  bool awaits_variant = false;
  Worker* best = best_worker(*task, &awaits_variant);
  // It can't use the room where its variant is being compiled, so it keeps nothing from others.
  const auto wait = [&](bool with_pools) {
    awaits_variant ? static_cast<void>(lane.blocked_in_pass = pass_) : block(lane, with_pools);
  };
  if (best == nullptr) {
    return wait(false);
  }
  best = &worker_with_variant(*task, *best);
  const std::uint64_t largest = std::max({task->request.arguments.size(), task->checkpoint.size(),
                                          task->extras ? task->extras->inputs.size() : 0});
  if (largest > best->capacity.max_payload_bytes) {
    return fail(task, ErrorKind::limit_exceeded,
                fmt::format("{} was given {}, and worker {} takes at most {}", task->name(),
                            describe_bytes(largest), best->name,
                            describe_bytes(best->capacity.max_payload_bytes)));
  }
  const Duration estimate = lane.estimate.get();
  const bool may_go_ahead = estimate < horizon / 2 &&
                            best->expected + estimate * lane.cpus <= horizon * best->capacity.cpus;
  if ((best->rank->room != Rank::Room::open && !may_go_ahead) || !best->admits(*task)) {
    return wait(true);
  }
  if (!task->may_go_ahead() && !best->has_room_to_start(lane)) {
    return wait(best->cpus + lane.cpus > best->capacity.cpus);
  }
  // An actor never gives its place back, so it must not pass a task that waits for its inputs.
  if (task->role() == Role::constructor && !best->staging.empty() &&
      *best->staging.begin() < task->request.id) {
    return block(lane, false);
  }
  if (task->stored().empty()) {
    return send(task, *best, *lane.route_to(*best));
  }
  if (!inputs_ready(task, nullptr)) {
    return;
  }
  Worker& worker = nearer_worker(*task, *best);
  // Only so many tasks wait for inputs at one worker. Those of other lanes, which may have what
  // they need, go on meanwhile.
  const bool is_promised = !worker.staging.empty() &&
                           worker.cpus + worker.staging_cpus >=
                               worker.capacity.cpus + (&worker != best ? worker.capacity.cpus : 0);
  is_promised ? block(lane, false) : stage(task, worker);
}

Duration Scheduler::time_to_move(const Task& task, const Worker& worker) const {
  std::uint64_t bytes = 0;
  for (const wire::ObjectName name : task.stored()) {
    bytes += objects_.bytes_to_move(name, worker.id);
  }
  return time_per_byte * bytes;
}

/// Weighs moving a task's inputs to the best worker against waiting for one that holds the largest.
Scheduler::Worker& Scheduler::nearer_worker(const Task& task, Worker& best) {
  const Lane& lane = *task.lane;
  const auto time_to_start = [&](const Worker& worker) {
    return time_to_move(task, worker) +
           (worker.has_free_cpus(lane) ? Duration() : worker.backlog / worker.capacity.cpus);
  };
  const wire::ObjectName largest = *std::max_element(
      task.stored().begin(), task.stored().end(), [&](wire::ObjectName a, wire::ObjectName b) {
        return objects_.bytes_to_move(a, best.id) < objects_.bytes_to_move(b, best.id);
      });
  Worker* nearest = &best;
  for (const WorkerId id : objects_.some_holders(largest)) {
    Worker& holder = workers_.at(id);
    // One that was recalled has waited longer than its estimates said.
    const bool may_wait = !task.extras->was_recalled || holder.excess() + lane.cpus <= 0;
    if (may_wait && (task.may_go_ahead() || holder.has_room_to_start(lane)) &&
        can_take(task, holder) && time_to_start(holder) < time_to_start(*nearest)) {
      nearest = &holder;
    }
  }
  return *nearest;
}

/// Counts what a task will need of its worker, from the time that its inputs set out.
void Scheduler::book(Task& task, Worker& worker) {
  Lane& lane = *task.lane;
  if (worker.lacks_variant(lane)) {
    lane.pioneers.try_emplace(worker.host, task.request.id);
  }
  const bool is_actor = task.role() == Role::constructor;
  task.expected = is_actor ? Duration() : lane.estimate.get() * task.cpus();
  worker.backlog += task.expected;
  booked_cpus_ += task.cpus();
  if (!lane.resources.empty()) {
    add(worker.resources, lane.resources);
    add(booked_resources_, lane.resources);
  }
  if (is_actor) {
    worker.actors_cpus += task.cpus();
    add(worker.actors_resources, lane.resources);
  }
  rerank(worker);
}

void Scheduler::unbook(Task& task, Worker& worker) {
  Lane& lane = *task.lane;
  if (const auto pioneer = lane.pioneers.find(worker.host);
      pioneer != lane.pioneers.end() && pioneer->second == task.request.id) {
    lane.pioneers.erase(pioneer);
  }
  worker.backlog -= task.expected;
  booked_cpus_ -= task.cpus();
  if (!lane.resources.empty()) {
    subtract(worker.resources, lane.resources);
    subtract(booked_resources_, lane.resources);
  }
  if (task.role() == Role::constructor) {
    worker.actors_cpus -= task.cpus();
    subtract(worker.actors_resources, lane.resources);
  }
  rerank(worker);
}

void Scheduler::send(Tasks::iterator task, Worker& worker, const Lane::Route& route) {
  const Lane& lane = *task->lane;
  const TaskRequest& request = task->request;
  unstage(*task);
  worker.tasks.splice(worker.tasks.end(), list_of(*task), task);
  wire::Message message(std::in_place_type<wire::Call>);
  auto& call = std::get<wire::Call>(message);
  call.attempt = {request.id, task->attempt};
  call.function = route.function;
  call.arguments = request.arguments;
  call.checkpoint = task->checkpoint;
  call.cpus = std::max(lane.cpus, 1U);
  call.resources = lane.resources;
  call.grace = request.options.grace;
  if (const std::optional<Seconds> limit = request.options.run_timeout) {
    call.run_timeout = std::chrono::ceil<std::chrono::milliseconds>(to_duration(*limit));
  }
  call.output = request.options.by_value ? wire::ObjectName() : output_of(*task);
  call.actor = request.actor;
  call.variant = worker.lacks_variant(lane) ? lane.variant : wire::VariantName::none;
  if (task->extras) {
    call.inputs = task->extras->inputs;
    call.stored = task->extras->stored;
    for (const wire::ObjectName name : call.stored) {
      objects_.mark_read(name);
    }
    task->extras->of_attempt = task->extras->at_checkpoint;
    task->extras->uncommitted = {};
  }
  if (const TrialOrder* trial = task->trial()) {
    call.trial = trial->number + 1;
    call.seed = trial->seed;
    const std::string id = worker.name.substr(0, worker.name.find(' '));
    trial->hear({TrialOrder::News::Kind::sent, call.attempt,
                 wire::Payload(os::Buffer::copy_of(os::as_bytes(id)))});
  }
  if (task->role() == Role::constructor) {
    actors_.at(request.id).build = route.build;
  }
  task->went_ahead = task->role() == Role::method ? actors_.at(request.actor).sent > 0
                                                  : !worker.has_room_to_start(lane);
  task->worker = &worker;
  task->phase = Task::Phase::sent;
  task->since = now_;
  task->sent_bytes = call.payload_bytes();
  worker.bytes += task->sent_bytes;
  worker.cpus += lane.cpus;
  worker.expected += task->role() == Role::constructor
                         ? Duration()
                         : std::min(lane.estimate.get(), horizon) * lane.cpus;
  book(*task, worker);
  if (tracer_ != nullptr) {
    tracer_->sent(call, worker.id, worker.name);
  }
  effects_.send(worker.id, std::move(message));
}

/// Asks for tasks back while a CPU is free elsewhere. After each event this looks at only a few
/// workers. On a tick it goes on for as long as it finds tasks to move, from where it last stopped,
/// and trusts neither estimates nor that earlier recalls will be answered.
void Scheduler::rebalance(bool thorough) {
  ++pass_;
  std::size_t wanted = free_workers_ - (thorough ? 0 : std::min(free_workers_, recalling_workers_));
  std::size_t vain_looks = thorough ? 256 : 4;
  for (std::size_t unseen = overloaded_.size(); unseen > 0 && wanted > 0 && vain_looks > 0;
       --unseen) {
    WorkerId& last = last_overloaded_[thorough ? 1 : 0];
    const auto next = overloaded_.upper_bound(last);
    last = next != overloaded_.end() ? *next : *overloaded_.begin();
    Worker& worker = workers_.at(last);
    const bool moves = (thorough || worker.expected >= worth_moving * worker.capacity.cpus) &&
                       recall_from(worker, thorough ? SIZE_MAX : 32);
    --(moves ? wanted : vain_looks);
  }
}

void Scheduler::recall(Task& task) {
  set_phase(task, Task::Phase::recalled);
  effects_.send(task.worker->id, wire::Recall{{task.request.id, task.attempt}});
}

/// Recalls the newer half of what waits at a worker. Returns whether any could run elsewhere.
bool Scheduler::recall_from(Worker& worker, std::size_t vain_looks) {
  // A task waits near its inputs for as long as moving them would take, and no longer.
  const auto fits_elsewhere = [&](const Task& task) {
    const Lane& lane = *task.lane;
    const Worker* other = best_worker(task);
    return other != nullptr && other != &worker && other->has_free_cpus(lane) &&
           other->has_all_of(lane.resources) && now_ - task.since >= time_to_move(task, *other);
  };
  const std::int64_t before = worker.recalled_cpus;
  const std::int64_t goal = before + std::max<std::int64_t>((worker.excess() - before + 1) / 2, 1);
  for (auto task = worker.tasks.rbegin();
       task != worker.tasks.rend() && worker.recalled_cpus < goal && vain_looks > 0; ++task) {
    if (task->phase == Task::Phase::sent && !task->settled && fits_elsewhere(*task)) {
      recall(*task);
    } else {
      --vain_looks;
    }
  }
  rerank(worker);
  return worker.recalled_cpus > before;
}

}  // namespace callsign::driver
