#pragma once

#include "driver_loop.hpp"

namespace callsign::driver {

/// Waits for workers to connect, and tells others what this driver waits for: an elastic pool, so
/// that it grows, and observers, so that `callsign status` can show it. Any thread may use it.
class WorkerDemand final : public DriverLoop::Listener {
 public:
  explicit WorkerDemand(DriverLoop& loop);

  /// Looks for workers, and waits until each has answered or failed to. Once one has answered, the
  /// others get only `patience`. Returns how many are connected.
  std::size_t meet_workers(Duration patience = std::chrono::seconds(2));
  /// Throws Unreachable or Unauthorized if no worker is connected within `limit`.
  void require_worker(Duration limit = {});
  /// The same, unless an elastic pool will start workers once there is work.
  void require_worker_or_pool(Duration limit = {});
  void foresee_workers(std::int64_t change) { foreseen_workers_ += change; }

 private:
  void lost(WorkerId worker, const std::string& reason) override;
  void every_second() override;
  void stopping() override { tell_pool(0); }
  void tell_pool(std::uint64_t workers);
  void tell_backlog();

  DriverLoop& loop_;
  /// What observers and elastic pools know this driver by.
  std::string public_id_;
  std::atomic<int> threads_wanting_worker_ = 0;
  std::atomic<std::int64_t> foreseen_workers_ = 0;
  /// The workers that were last told of the tasks that wait here.
  std::vector<WorkerId> told_of_backlog_;
  std::uint64_t backlogs_told_ = 0;
};

}  // namespace callsign::driver
