#pragma once

#include "bounds.hpp"

#include <optional>
#include <string>

namespace callsign::worker {

/// Decides when a worker stops by itself.
class Lifetime {
 public:
  struct Activity {
    Time last_task;
    bool has_drivers;
  };

  /// In a Slurm job, asks how long the job has left.
  Lifetime(std::optional<Duration> idle_time, std::optional<Duration> driverless_time,
           Duration drain_time);

  /// Call every tick once the worker serves. Returns why it should drain now, or nothing.
  std::string reason_to_stop(const Activity& activity);

 private:
  std::optional<Duration> idle_time_;
  std::optional<Duration> driverless_time_;
  Time drain_at_ = Time::max();
  std::optional<Time> served_from_;
  Time last_driver_{};
};

/// Reads Slurm's [DAYS-][HOURS:]MINUTES:SECONDS. Empty for anything else, such as UNLIMITED.
std::optional<Duration> parse_time_left(const std::string& text);

}  // namespace callsign::worker
