#pragma once

#include "records.hpp"

namespace callsign::worker::dispatch {

/// Counts what the worker's jobs ask for and what they hold, in all and for each driver.
class ResourceAccounts {
 public:
  explicit ResourceAccounts(const wire::Capacity& capacity)
      : capacity_(capacity), free_(capacity), beside_actors_(capacity) {}

  /// A job asks for its resources from its arrival to its answer.
  void add_job(const Job& job);
  void remove_job(const Job& job);
  /// An executor holds its jobs' resources from the first that it gets until the last leaves it.
  void occupy(const Executor& executor, const Job& job);
  void vacate(Executor& executor, const Job& job);
  /// Gives a lingering job's CPUs to other jobs, as long as all that lingering jobs have given up
  /// is no more than the worker has.
  void free_cpus(Job& job, Time now);

  void actor_started(const Job& constructor);
  void actor_ended(const Job& constructor);
  /// A paused stream counts as an actor does. Its driver may be waiting for a small task before it
  /// reads on, so nothing must be set aside for a large task that needs what the stream holds.
  void set_paused(Job& stream, bool is_paused, Time now);
  /// Whether an actor has ended, or a stream has paused or gone on, since the last call.
  bool take_actors_changed() { return std::exchange(actors_changed_, false); }

  const FreeResources& free() const { return free_; }
  /// What would be free if every task ended. A job that needs more waits for an actor or a paused
  /// stream, and those end only when their drivers say so.
  const FreeResources& beside_actors() const { return beside_actors_; }
  std::size_t jobs() const { return jobs_; }
  std::size_t busy_executors() const { return busy_executors_; }
  /// Fills in what is busy and what actors hold, and with a driver, what the others ask for.
  void describe(wire::Load& load, const Driver* driver) const;

 private:
  wire::Capacity capacity_;
  FreeResources free_;
  FreeResources beside_actors_;
  std::uint64_t wanted_cpus_ = 0;
  Resources wanted_resources_;
  std::uint32_t freed_cpus_ = 0;
  std::size_t jobs_ = 0;
  std::size_t busy_executors_ = 0;
  bool actors_changed_ = false;
};

}  // namespace callsign::worker::dispatch
