#pragma once

#include "tables.hpp"

namespace callsign::driver::schedule {

/// Says why tasks wait, and fails those that have waited too long for a worker that can run them.
class WaitReasons {
 public:
  WaitReasons(Tables& tables, Duration wait_for_worker)
      : tables_(tables), wait_for_worker_(wait_for_worker) {}

  void expect_workers(std::uint64_t most) { most_expected_workers_ = most; }
  /// A task that then finds no worker quotes this.
  void note_loss(const std::string& text) { last_loss_ = text; }

  /// Call every bounds::tick, for each queue that has tasks.
  void check(ReadyQueue& queue);
  Waits waits();

 private:
  /// Empty if the workers could run the queue's tasks, were they free.
  std::optional<FunctionDirectory::Obstacle> obstacle_to(const ReadyQueue& queue) const;
  bool will_have_room(const ReadyQueue& queue) const;
  void expire_unserved(ReadyQueue& queue, const FunctionDirectory::Obstacle& obstacle);
  std::string awaited_by(const ReadyQueue& queue);
  std::string awaited_by(const Task& parked);

  Tables& tables_;
  Duration wait_for_worker_;
  std::uint64_t most_expected_workers_ = 0;
  std::string last_loss_;
};

}  // namespace callsign::driver::schedule
