#include "ready_queues.hpp"

namespace callsign::driver::schedule {
namespace {

/// Each variant, and each amount of memory that was ever asked for, would otherwise leave a queue.
constexpr std::size_t queues_kept = 1024;
/// Each event looks at the queues that wait. So past this many, new variants share one queue.
constexpr std::size_t most_waiting_queues = 32;

}  // namespace

ReadyQueue& ReadyQueues::queue_for(const TaskRequest& request, wire::VariantName variant,
                                   Time now) {
  const TaskOptions& options = request.options;
  const auto cpus = static_cast<std::uint32_t>(options.cpus);
  const auto ranks = static_cast<std::uint32_t>(options.ranks);
  const int priority = options.priority.value_or(0);
  const auto key = std::tie(request.function, cpus, options.resources, variant, options.cpu_share,
                            ranks, request.depth, priority);
  auto found = queues_.find(key);
  if (found == queues_.end() &&
      (waiting_.size() >= most_waiting_queues || queues_.size() > 2 * queues_kept)) {
    variant = wire::VariantName::none;
    found = queues_.find(key);
  }
  if (found == queues_.end()) {
    found = queues_
                .emplace(Key(key), ReadyQueue{request.function, cpus, options.resources, variant,
                                              options.cpu_share, ranks, request.depth})
                .first;
    route(found->second, now);
  }
  return found->second;
}

void ReadyQueues::route_all(Time now) {
  for (auto& [key, queue] : queues_) {
    route(queue, now);
  }
}

void ReadyQueues::route(ReadyQueue& queue, Time now) {
  if (!queue.routes.empty()) {
    queue.unserved_since = now;
    queue.explained = false;
  }
  queue.routes.clear();
  for (const FunctionDirectory::Route& found :
       workers_.functions().routes(*queue.function, queue.cpus, queue.resources)) {
    WorkerGroup& group = workers_.group(found.group);
    queue.routes.push_back({&group, found.function, found.build});
    for (const auto& [kind, amount] : queue.resources) {
      WorkerTable::rank_by_resource(group, kind);
    }
  }
}

void ReadyQueues::relist(ReadyQueue& queue) {
  const std::optional<Turn> key =
      queue.ready.empty() ? std::nullopt : std::optional(queue.ready.front().turn());
  if (queue.listed && queue.listed != key) {
    waiting_.erase({*queue.listed, &queue});
  }
  if (key && queue.listed != key) {
    waiting_.emplace(*key, &queue);
  }
  queue.listed = key;
}

void ReadyQueues::trim() {
  if (queues_.size() > queues_kept) {
    std::erase_if(
        queues_, [](const auto& entry) { return entry.second.users == 0 && !entry.second.listed; });
  }
}

}  // namespace callsign::driver::schedule
