// Which workers have which variants of kernels, as far as the Scheduler knows. It is all a hint: a
// worker that lacks a variant gets it when a call comes.
#include "scheduler/scheduler.hpp"

namespace callsign::driver {

void Scheduler::on_answer(Tasks::iterator task, wire::Prepared&& /*prepared*/) {
  Lane& lane = *task->lane;
  if (lane.variant != wire::VariantName::none) {
    lane.pioneers[task->worker->host] = {};
    note_variant(*task->worker, lane.variant);
  }
}

void Scheduler::note_variant(Worker& worker, wire::VariantName variant) {
  variant_holders_.emplace(variant, worker.id);
  forget_variant(worker, worker.variants.add(variant));
}

void Scheduler::forget_variant(const Worker& worker, wire::VariantName variant) {
  variant_holders_.erase({variant, worker.id});
}

/// A second call at a host would only wait for the first one's compile, in a slot that other tasks
/// can use.
bool Scheduler::awaits_compile(const Task& task, const Worker& worker) {
  const Lane& lane = *task.lane;
  const auto pioneer = lane.pioneers.find(worker.host);
  return pioneer != lane.pioneers.end() && pioneer->second != wire::TaskId{} &&
         pioneer->second != task.request.id && worker.lacks_variant(lane);
}

/// One that has the task's variant and can start it at once, or else `best`. Waiting for a busy one
/// would keep a large cluster from ever compiling its own.
Scheduler::Worker& Scheduler::worker_with_variant(const Task& task, Worker& best) {
  constexpr int most_looks = 16;
  const Lane& lane = *task.lane;
  if (!best.lacks_variant(lane)) {
    return best;
  }
  auto holder = variant_holders_.lower_bound({lane.variant, WorkerId{}});
  for (int looks = 0;
       looks < most_looks && holder != variant_holders_.end() && holder->first == lane.variant;
       ++looks, ++holder) {
    Worker& worker = workers_.at(holder->second);
    if (worker.has_free_cpus(lane) && can_take(task, worker)) {
      return worker;
    }
  }
  return best;
}

}  // namespace callsign::driver
