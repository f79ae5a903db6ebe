// How the Scheduler chooses workers, and takes tasks back from busy ones.
#include "scheduler/scheduler.hpp"

#include "text/wording.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace callsign::driver {
namespace {

/// Each CPU is sent this much expected work ahead, which hides the round trip. A longer task is
/// bound only when a CPU is free for it.
constexpr std::chrono::milliseconds horizon{5};
/// Less work than this is done sooner than it is moved.
constexpr std::chrono::milliseconds worth_moving{2};

}  // namespace

void Scheduler::rerank(Worker& worker) {
  const bool is_free = worker.pool != nullptr && worker.excess() < 0;
  free_workers_ =
      free_workers_ + (is_free ? 1 : 0) - (std::exchange(worker.counted_free, is_free) ? 1 : 0);
  const bool is_overloaded =
      worker.pool != nullptr && std::min(worker.excess(), worker.cpus) > worker.recalled_cpus;
  if (is_overloaded && !worker.counted_overloaded) {
    overloaded_.insert(worker.id);
  } else if (!is_overloaded && worker.counted_overloaded) {
    overloaded_.erase(worker.id);
  }
  worker.counted_overloaded = is_overloaded;
  if (worker.pool == nullptr) {
    return;
  }
  // Where others compete, one more task waits there: a worker can give its fair share only to a
  // driver that has something queued when a CPU comes free.
  const bool open = worker.cpus < worker.capacity.cpus + (worker.others_cpus > 0 ? 1 : 0);
  auto node = worker.pool->ranks.extract(worker.rank);
  Rank& rank = node.value();
  rank.room = open ? Rank::Room::open : Rank::Room::ahead_only;
  rank.room =
      worker.capacity.admits(worker.tasks.size(), worker.bytes, 0) ? rank.room : Rank::Room::none;
  rank.load = open ? worker.excess() : worker.expected.count() / worker.capacity.cpus;
  worker.rank = worker.pool->ranks.insert(std::move(node)).position;
}

void Scheduler::dispatch() {
  ++pass_;
  while (Lane* lane = oldest_lane()) {
    if (!place_next(*lane)) {
      // Younger tasks must not fill the room that this one waits for.
      lane->blocked_in_pass = pass_;
      for (const Lane::Route& route : lane->routes) {
        route.pool->blocked_in_pass = pass_;
      }
    }
  }
  std::erase_if(waiting_lanes_, [](Lane* lane) {
    lane->listed = !lane->queue.empty();
    return !lane->listed;
  });
  rebalance(false);
}

Scheduler::Lane* Scheduler::oldest_lane() {
  Lane* oldest = nullptr;
  for (Lane* lane : waiting_lanes_) {
    if (!lane->queue.empty() && lane->blocked_in_pass != pass_ &&
        (oldest == nullptr || lane->queue.front().request.id < oldest->queue.front().request.id)) {
      oldest = lane;
    }
  }
  return oldest;
}

bool Scheduler::place_next(Lane& lane) {
  const Lane::Route* best = nullptr;
  for (const Lane::Route& route : lane.routes) {
    if (route.pool->blocked_in_pass != pass_ &&
        (best == nullptr || *route.pool->ranks.begin() < *best->pool->ranks.begin())) {
      best = &route;
    }
  }
  if (best == nullptr) {
    return false;
  }
  const Rank& rank = *best->pool->ranks.begin();
  Worker& worker = *rank.worker;
  const Task& task = lane.queue.front();
  const std::uint64_t largest = std::max(task.request.arguments.size(), task.checkpoint.size());
  if (largest > worker.capacity.max_payload_bytes) {
    fail(lane.queue.begin(), ErrorKind::limit_exceeded,
         fmt::format("{} was given {}, and worker {} takes at most {}",
                     lane.function->signature.name, describe_bytes(largest), worker.name,
                     describe_bytes(worker.capacity.max_payload_bytes)));
    return true;
  }
  const Duration estimate = lane.estimate.get();
  const bool may_go_ahead = estimate < horizon / 2 && worker.expected + estimate * lane.cpus <=
                                                          horizon * worker.capacity.cpus;
  if ((rank.room != Rank::Room::open && !may_go_ahead) ||
      !worker.capacity.admits(worker.tasks.size(), worker.bytes,
                              task.request.arguments.size() + task.checkpoint.size())) {
    return false;
  }
  send(lane, worker, best->function);
  return true;
}

void Scheduler::send(Lane& lane, Worker& worker, std::uint32_t function) {
  worker.tasks.splice(worker.tasks.end(), lane.queue, lane.queue.begin());
  Task& task = worker.tasks.back();
  const TaskOptions& options = task.request.options;
  const auto run_timeout = std::chrono::ceil<std::chrono::milliseconds>(
      to_duration(options.run_timeout.value_or(Seconds())));
  wire::Call call{{task.request.id, task.attempt},
                  function,
                  task.request.arguments,
                  task.checkpoint,
                  lane.cpus,
                  run_timeout,
                  options.memory_bytes};
  task.worker = &worker;
  task.phase = Task::Phase::sent;
  task.sent_bytes = call.payload_bytes();
  task.expected = std::min<Duration>(lane.estimate.get(), horizon) * lane.cpus;
  worker.bytes += task.sent_bytes;
  worker.cpus += lane.cpus;
  worker.expected += task.expected;
  rerank(worker);
  effects_.send(worker.id, std::move(call));
}

/// Asks for tasks back while a CPU is free elsewhere. After each event this looks at only a few
/// workers. On a tick it looks at all that are overloaded, and trusts neither estimates nor that
/// earlier recalls will be answered.
void Scheduler::rebalance(bool thorough) {
  constexpr std::size_t quick_looks = 4;
  std::size_t wanted = free_workers_ - (thorough ? 0 : std::min(free_workers_, recalling_workers_));
  std::size_t looks = thorough ? overloaded_.size() : quick_looks;
  for (auto next = overloaded_.begin(); next != overloaded_.end() && wanted > 0 && looks > 0;
       --looks) {
    Worker& worker = workers_.at(*next++);
    if ((thorough || worker.expected >= worth_moving * worker.capacity.cpus) &&
        recall_from(worker)) {
      --wanted;
    }
  }
}

/// Recalls the newer half of what waits at a worker. Returns whether any could run elsewhere.
bool Scheduler::recall_from(Worker& worker) {
  const auto fits_elsewhere = [](const Lane& lane) {
    return std::any_of(lane.routes.begin(), lane.routes.end(), [&](const Lane::Route& route) {
      return route.pool->ranks.begin()->worker->excess() + lane.cpus <= 0;
    });
  };
  const std::int64_t before = worker.recalled_cpus;
  const std::int64_t goal = before + (worker.excess() - before + 1) / 2;
  for (auto task = worker.tasks.rbegin();
       task != worker.tasks.rend() && worker.recalled_cpus < goal; ++task) {
    if (task->phase == Task::Phase::sent && !task->settled && fits_elsewhere(*task->lane)) {
      set_phase(*task, Task::Phase::recalled);
      effects_.send(worker.id, wire::Recall{{task->request.id, task->attempt}});
    }
  }
  rerank(worker);
  return worker.recalled_cpus > before;
}

}  // namespace callsign::driver
