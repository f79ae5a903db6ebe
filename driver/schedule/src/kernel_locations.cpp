#include "kernel_locations.hpp"

namespace callsign::driver::schedule {

void KernelLocations::add(Worker& worker, wire::VariantName variant) {
  holders_.emplace(variant, worker.id);
  const wire::VariantName displaced = worker.variants.add(variant);
  holders_.erase({displaced, worker.id});
}

void KernelLocations::worker_lost(const Worker& worker) {
  for (const wire::VariantName variant : worker.variants.names()) {
    holders_.erase({variant, worker.id});
  }
}

void KernelLocations::task_booked(const Task& task, const Worker& worker) {
  if (worker.lacks_variant(*task.queue)) {
    task.queue->compiling_tasks.try_emplace(worker.host, task.request.id);
  }
}

void KernelLocations::task_unbooked(const Task& task, const Worker& worker) {
  auto& compiling = task.queue->compiling_tasks;
  if (const auto found = compiling.find(worker.host);
      found != compiling.end() && found->second == task.request.id) {
    compiling.erase(found);
  }
}

void KernelLocations::task_prepared(const Task& task) {
  if (ReadyQueue& queue = *task.queue; queue.variant != wire::VariantName::none) {
    queue.compiling_tasks[task.worker->host] = {};
    add(*task.worker, queue.variant);
  }
}

bool KernelLocations::awaits_compile(const Task& task, const Worker& worker) {
  const auto& compiling = task.queue->compiling_tasks;
  const auto found = compiling.find(worker.host);
  return found != compiling.end() && found->second != wire::TaskId{} &&
         found->second != task.request.id && worker.lacks_variant(*task.queue);
}

std::vector<WorkerId> KernelLocations::some_holders(wire::VariantName variant) const {
  constexpr std::size_t most = 16;
  std::vector<WorkerId> ids;
  for (auto holder = holders_.lower_bound({variant, WorkerId{}});
       ids.size() < most && holder != holders_.end() && holder->first == variant; ++holder) {
    ids.push_back(holder->second);
  }
  return ids;
}

}  // namespace callsign::driver::schedule
