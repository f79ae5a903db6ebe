#pragma once

#include "node/worker.hpp"
#include "os/descriptor.hpp"
#include "transport/cluster_key.hpp"

namespace callsign::worker {

/// A new worker's channel to the process that started it.
class LauncherLink {
 public:
  /// A remote worker forks, so that SSH can exit. Call this before any thread starts.
  explicit LauncherLink(Launch launch);

  /// `source` is the value of --script-arguments. Call this before `read_key`.
  std::string read_script_arguments(const std::string& source);
  transport::ClusterKey read_key();
  /// Sends the launch report. Returns false if no launcher is waiting for one.
  bool tell(const std::string& report);
  /// Call every tick. True if an SSH launcher has hung up without keeping the worker.
  bool has_given_up();

 private:
  std::string read_line();

  Launch launch_;
  /// Input that has been read beyond the last line returned.
  std::string unread_;
  os::Descriptor input_;
  os::Descriptor output_;
  /// Writing a byte here lets the parent, which SSH is waiting for, exit.
  os::Descriptor parent_;
};

}  // namespace callsign::worker
