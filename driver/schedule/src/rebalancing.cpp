#include "rebalancing.hpp"

namespace callsign::driver::schedule {
namespace {

/// Less work than this is done sooner than it is moved.
constexpr std::chrono::milliseconds worth_moving{2};

/// Recalls the newer half of what waits at a worker. Returns whether any could run elsewhere.
bool recall_from(Tables& tables, Worker& worker, std::size_t vain_looks) {
  // A task waits near its inputs for as long as moving them would take, and no longer.
  const auto fits_elsewhere = [&](const Task& task) {
    const Worker* other = tables.placement.best_worker(task);
    return other != nullptr && other != &worker && other->has_free_cpus(*task.queue) &&
           other->has_all_of(task.queue->resources) &&
           tables.now - task.since >= tables.placement.time_to_move_inputs(task, *other);
  };
  const std::int64_t before = worker.recalled_cpus;
  const std::int64_t goal = before + std::max<std::int64_t>((worker.excess() - before + 1) / 2, 1);
  for (auto task = worker.tasks.rbegin();
       task != worker.tasks.rend() && worker.recalled_cpus < goal && vain_looks > 0; ++task) {
    if (task->phase == Task::Phase::sent && !task->settled && task->queue->cpus > 0 &&
        fits_elsewhere(*task)) {
      recall(tables, *task);
    } else {
      --vain_looks;
    }
  }
  tables.workers.rerank(worker);
  return worker.recalled_cpus > before;
}

}  // namespace

void recall(Tables& tables, Task& task) {
  tables.workers.set_phase(task, Task::Phase::recalled);
  tables.effects.send(task.worker->id, wire::Recall{{task.request.id, task.attempt}});
}

void rebalance(Tables& tables, bool is_thorough) {
  WorkerTable& workers = tables.workers;
  tables.placement.begin_pass();
  std::size_t wanted =
      workers.free_count() -
      (is_thorough ? 0 : std::min(workers.free_count(), workers.recalling_count()));
  std::size_t vain_looks = is_thorough ? 256 : 4;
  for (std::size_t unseen = workers.overloaded_count(); unseen > 0 && wanted > 0 && vain_looks > 0;
       --unseen) {
    Worker& worker = workers.next_overloaded(is_thorough);
    const bool moves = (is_thorough || worker.expected >= worth_moving * worker.capacity.cpus) &&
                       recall_from(tables, worker, is_thorough ? SIZE_MAX : 32);
    --(moves ? wanted : vain_looks);
  }
}

}  // namespace callsign::driver::schedule
