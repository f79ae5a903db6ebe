#pragma once

#include "client/future_state.hpp"

namespace callsign::driver {

/// Stops large results that the program hasn't read yet from filling the driver's memory.
/// Thread-safe, but not for use on the event loop, since it writes to disk.
class UnreadResults {
 public:
  /// Takes a future that is done. If too much is unread already, its result moves to an unnamed
  /// file. If the disk is full, it stays in memory.
  void add(const std::shared_ptr<detail::AnyFuture::State>& future);

 private:
  std::mutex mutex_;
  std::vector<std::weak_ptr<detail::AnyFuture::State>> in_memory_;
};

}  // namespace callsign::driver
