#pragma once

#include "driver_loop.hpp"

namespace callsign::driver {

/// Closes a cluster: finishes its work, fetches the results that the program still holds, and stops
/// the loop and any private workers. Any thread may use it.
class Closer {
 public:
  /// Dropping `private_workers` stops them. It is null if there are none.
  Closer(DriverLoop& loop, std::shared_ptr<void> private_workers)
      : loop_(loop), private_workers_(std::move(private_workers)) {}

  /// Driver describes these.
  void close(const CloseOptions& options, bool keep_results);
  void finish_work();
  std::shared_ptr<const std::atomic<bool>> hold_open() const { return is_closing_; }

 private:
  void fetch_held_results();
  void let_cancelled_tasks_end(bool is_hurried);
  void stop();

  DriverLoop& loop_;
  std::shared_ptr<void> private_workers_;
  /// Unlike `private_workers_`, this may be read while another thread closes the cluster.
  bool has_private_workers_ = private_workers_ != nullptr;
  std::shared_ptr<std::atomic<bool>> is_closing_ = std::make_shared<std::atomic<bool>>(false);
  std::once_flag stopping_;
};

}  // namespace callsign::driver
