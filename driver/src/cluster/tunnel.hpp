#pragma once

#include "directory/cluster_directory.hpp"
#include "launch/conversation.hpp"

#include <future>

namespace callsign::driver {

/// A port of this host that `ssh` forwards to one worker. Each driver opens its own, so a tunnel
/// needs no daemon, comes back after the network does, and ends with its driver.
class Tunnel {
 public:
  /// Throws Unreachable.
  explicit Tunnel(const WorkerRecord& record);

  const std::string& address() const { return address_; }
  /// False while `ssh` is connecting. Throws Unreachable, with its words, once it has ended.
  bool is_open();

 private:
  Time deadline_ = Clock::now() + std::chrono::seconds(30);
  std::string address_;
  /// The far end reads its input until that is closed, which even SIGKILL does.
  /// On a thread, since finding `ssh` on the PATH may wait for a file server.
  std::future<Conversation> starting_;
  std::optional<Conversation> ssh_;
};

}  // namespace callsign::driver
