#pragma once

#include "directory/cluster_directory.hpp"
#include "os/subprocess.hpp"

#include <future>

namespace callsign::driver {

/// A port of this host that `ssh` forwards to one worker. Each driver opens its own, so a tunnel
/// needs no daemon, comes back after the network does, and ends with its driver.
class Tunnel {
 public:
  /// Throws Unreachable.
  explicit Tunnel(const WorkerRecord& record);

  const std::string& address() const { return address_; }
  /// False while `ssh` is connecting. Once `ssh` has ended, throws Unreachable with its stderr.
  bool is_open();

 private:
  Time deadline_ = Clock::now() + std::chrono::seconds(30);
  std::string address_;
  /// `ssh` is started on a thread, since searching the PATH may block on a file server. Its remote
  /// command runs until its input closes, which happens even if the driver gets SIGKILL.
  std::future<Subprocess> starting_;
  std::optional<Subprocess> ssh_;
};

}  // namespace callsign::driver
