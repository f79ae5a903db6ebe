#pragma once

#include "dispatch/dispatcher.hpp"
#include "link/log.hpp"

#include <future>
#include <set>

namespace callsign::worker {

/// The sessions that only ask questions, such as those of `callsign status`, and their answers.
class Observers {
 public:
  Observers(const Log& log, std::uint64_t store_bytes) : log_(log), store_bytes_(store_bytes) {}

  void joined(DriverId observer) { sessions_.insert(observer); }
  const std::set<DriverId>& sessions() const { return sessions_; }
  /// Call when any session ends, a driver's too. Returns whether it was an observer.
  bool left(DriverId session);

  /// Throws BadMessage if it is too large.
  void keep_backlog(DriverId driver, wire::Payload backlog);
  wire::Answer answer(const wire::Question& question, const Dispatcher& dispatcher);

 private:
  Dict status(const Dispatcher& dispatcher);
  Value cache_bytes();

  const Log& log_;
  std::uint64_t store_bytes_;
  Time started_at_ = Clock::now();
  std::set<DriverId> sessions_;
  std::map<DriverId, std::pair<Time, wire::Payload>> backlogs_;

  /// The cache is measured on a thread, since its file system may be slow.
  std::future<Value> measuring_;
  Time measured_at_{};
  Value cache_bytes_;
};

}  // namespace callsign::worker
