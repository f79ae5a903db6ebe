#pragma once

#include "worker_table.hpp"

namespace callsign::driver::schedule {

/// The ready queues, and the groups of workers that can serve each.
class ReadyQueues {
 public:
  /// The queues that have tasks, by the turn of their first. One that has just emptied may still be
  /// listed.
  using Waiting = std::set<std::pair<Turn, ReadyQueue*>>;

  explicit ReadyQueues(WorkerTable& workers) : workers_(workers) {}

  ReadyQueue& queue_for(const TaskRequest& request, wire::VariantName variant, Time now);
  /// Call when a group of workers has come or gone.
  void route_all(Time now);
  /// Brings the queue's place among the waiting up to date.
  void relist(ReadyQueue& queue);
  const Waiting& waiting() const { return waiting_; }
  /// Drops the queues that no task uses, if there are many.
  void trim();

 private:
  using Key = std::tuple<const PinnedFunction*, std::uint32_t, Resources, wire::VariantName,
                         std::uint32_t, std::uint32_t, std::uint32_t, int>;

  void route(ReadyQueue& queue, Time now);

  WorkerTable& workers_;
  std::map<Key, ReadyQueue, std::less<>> queues_;
  Waiting waiting_;
};

}  // namespace callsign::driver::schedule
