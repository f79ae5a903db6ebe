#pragma once

#include "link/setup.hpp"
#include "node/watched_files.hpp"
#include "os/background.hpp"
#include "transport/event_loop.hpp"
#include "wire/messages.hpp"

namespace callsign::worker {

/// Looks for what `callsign doctor` should know of the build that is being served: edited files, a
/// bad cache, or a compiler that has changed. It does that on a thread, since it reads files.
class HealthCheck {
 public:
  /// `checked` is called on the loop when a check has ended and no other is under way.
  HealthCheck(transport::EventLoop& loop, std::function<void()> checked);

  /// These two say what the build is.
  void forget_build();
  void add_to_build(const ExecutorSetup& setup, const FileDigests& files, std::time_t read_from);

  /// Starts a check, or another after the present one.
  void start();
  /// What the last check found.
  const wire::Health& latest() const { return latest_; }

 private:
  struct Build;

  transport::EventLoop::Poster to_loop_;
  std::function<void()> checked_;
  /// Only the thread uses what this points to.
  std::shared_ptr<Build> build_;
  wire::Health latest_;
  bool is_checking_ = false;
  bool must_check_again_ = false;
  os::BackgroundThread thread_;
};

}  // namespace callsign::worker
