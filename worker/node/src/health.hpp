#pragma once

#include "link/setup.hpp"
#include "os/background.hpp"
#include "transport/event_loop.hpp"
#include "watched_files.hpp"
#include "wire/messages.hpp"

namespace callsign::worker {

/// Checks the current build for problems that `callsign doctor` reports: edited files, a bad cache
/// or a changed compiler. It reads files, so it runs on a thread.
class HealthCheck {
 public:
  /// `checked` is called on the loop when a check has ended and no other is under way.
  HealthCheck(transport::EventLoop& loop, std::function<void()> checked);

  /// These two set the build to check.
  void forget_build();
  void add_to_build(const ExecutorSetup& setup, const FileDigests& files, std::time_t read_from);

  /// Starts a check, or queues one if a check is running.
  void start();
  /// What the last check found.
  const wire::Health& latest() const { return latest_; }

 private:
  struct Build;

  transport::EventLoop::Poster to_loop_;
  std::function<void()> checked_;
  /// Only the background thread uses the Reader.
  std::shared_ptr<Build> build_;
  wire::Health latest_;
  bool is_checking_ = false;
  bool must_check_again_ = false;
  os::BackgroundThread thread_;
};

}  // namespace callsign::worker
