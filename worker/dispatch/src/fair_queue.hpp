#pragma once

#include "records.hpp"

namespace callsign::worker::dispatch {

/// The connected drivers, each with its queue of jobs. The next free CPU goes to the driver that
/// has used the fewest CPU-seconds.
class FairQueue {
 public:
  Driver& add(DriverId id, const wire::Hello& hello);
  Driver& at(DriverId id) { return drivers_.at(id); }
  std::map<DriverId, Driver>& all() { return drivers_; }
  const std::map<DriverId, Driver>& all() const { return drivers_; }
  /// Drops the drivers that have left, once their jobs have ended.
  void drop_departed();

  /// For a method, `host` is its actor's executor, and the job waits there instead.
  Jobs::iterator enqueue(Driver& driver, wire::Call&& call, Image& image, Executor* host, Time now);
  /// For a job that no executor has.
  static void erase(Jobs::iterator job);

  /// Charges each driver for the CPUs that it holds.
  void charge(Duration elapsed);
  /// Of the drivers that have jobs queued and are `eligible`. Null if there is none.
  template <class Test>
  Driver* most_deserving(const Test& eligible);
  /// Call when one of the driver's jobs is given to an executor.
  void served(const Driver& driver) { usage_floor_ = std::max(usage_floor_, driver.usage); }

 private:
  std::map<DriverId, Driver> drivers_;
  /// The least usage among drivers that have work here. A driver that comes back starts from it, so
  /// that it saves up no credit by staying away.
  double usage_floor_ = 0;
};

template <class Test>
Driver* FairQueue::most_deserving(const Test& eligible) {
  // Counting held CPUs as a little usage spreads CPUs that come free together among drivers.
  constexpr double seconds_per_held_cpu = 0.001;
  const auto score = [](const Driver& driver) {
    return driver.usage + seconds_per_held_cpu * driver.held_cpus;
  };
  Driver* best = nullptr;
  for (auto& [id, driver] : drivers_) {
    if (!driver.queue.empty() && (best == nullptr || score(driver) < score(*best)) &&
        eligible(driver)) {
      best = &driver;
    }
  }
  return best;
}

}  // namespace callsign::worker::dispatch
