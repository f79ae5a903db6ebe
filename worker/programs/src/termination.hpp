// The signals that Callsign sends to a running program.
#pragma once

#include "bounds.hpp"

#include <sys/types.h>

#include <string>
#include <vector>

namespace callsign::worker {

/// Keeps a program and its descendants stopped (SIGSTOP) until this object is destroyed.
class Pause {
 public:
  explicit Pause(pid_t program);
  Pause(const Pause&) = delete;
  Pause& operator=(const Pause&) = delete;
  ~Pause();

 private:
  std::vector<pid_t> processes_;
};

/// Sends SIGTERM to a program's process group, since its command may be a script around the real
/// program. A process that handles the signal needs its helpers, such as a DataLoader's workers,
/// until it has saved. So those get the signal only once that process has ended, or at a deadline.
class Termination {
 public:
  /// The program must be paused.
  Termination(pid_t program, Time deadline);

  /// Call this often.
  void signal_helpers();

 private:
  struct Process {
    pid_t id;
    /// Distinguishes the process from a later one with the same id.
    std::string identity;

    bool is_alive() const;
  };
  struct Helper {
    Process itself;
    Process parent;
  };

  std::vector<Helper> helpers_;
  Time deadline_;
};

}  // namespace callsign::worker
