#pragma once

#include "os/descriptor.hpp"
#include "transport/cluster_key.hpp"
#include "worker.hpp"

namespace callsign::worker {

/// A new worker's line to whatever started it.
class Launcher {
 public:
  /// A remote worker goes on in a child, so that SSH can end. Call this before any thread starts.
  explicit Launcher(Launch launch);

  /// `source` is the value of --script-arguments. Call this before `read_key`.
  std::string read_script_arguments(const std::string& source);
  transport::ClusterKey read_key();
  /// Returns false if no launcher is waiting to hear.
  bool tell(const std::string& report);
  /// Call every tick. True if an SSH launcher has hung up without keeping the worker.
  bool has_given_up();

 private:
  std::string read_line();

  Launch launch_;
  /// What has come past the last line that was read.
  std::string unread_;
  os::Descriptor input_;
  os::Descriptor output_;
  /// A byte on this lets the process that SSH waits for exit.
  os::Descriptor parent_;
};

}  // namespace callsign::worker
