#pragma once

#include "records.hpp"

namespace callsign::worker::dispatch {

/// Counts what the worker's jobs ask for and what they hold, in all and for each driver.
class ResourceAccounts {
 public:
  explicit ResourceAccounts(const wire::Capacity& capacity)
      : capacity_(capacity), free_(capacity), beside_actors_(capacity), beside_stalled_(capacity) {}

  /// A job asks for its resources from its arrival to its answer.
  void add_job(Job& job);
  void remove_job(Job& job);
  /// For a job whose payloads no longer take its driver's credit.
  static void refund_credit(Job& job) {
    job.driver->payload_bytes -= std::exchange(job.credit_bytes, 0);
  }
  /// An executor holds its jobs' resources from the first that it gets until the last leaves it.
  void occupy(const Executor& executor, const Job& job);
  void vacate(Executor& executor, Job& job);
  /// Gives a lingering job's CPUs to other jobs, as long as all that lingering jobs have given up
  /// is no more than the worker has.
  void free_cpus(Job& job, Time now);

  /// A rank holds its place before it has an executor. That costs its driver no share of the CPUs,
  /// or a gang that has most of a worker would never deserve the rest.
  void hold_place(Job& rank, const ExecutorResources& allotted);
  void free_place(Job& rank);

  /// A job that waits for its children lends out its CPUs, and keeps the rest as an actor does. It
  /// takes them back at once, even if other jobs have them.
  void lend_cpus(Job& job);
  void reclaim_cpus(Job& job);
  void set_stalled(Job& job, bool is_stalled);

  void actor_started(Job& constructor);
  /// A paused stream counts as an actor does. Its driver may be waiting for a small task before it
  /// reads on, so nothing must be set aside for a large task that needs what the stream holds.
  void set_paused(Job& stream, bool is_paused, Time now);
  /// Whether drivers should hear now of a change to what such jobs hold.
  bool take_actors_changed() { return std::exchange(actors_changed_, false); }

  const FreeResources& free() const { return free_; }
  /// What would be free if every task ended. A job that needs more waits for an actor, a paused
  /// stream or a waiting parent, and those may not end until that job has run.
  const FreeResources& beside_actors() const { return beside_actors_; }
  std::size_t jobs() const { return jobs_; }
  std::size_t busy_executors() const { return busy_executors_; }
  /// Fills in what is busy and what actors hold, and with a driver, what the others ask for.
  void describe(wire::Load& load, const Driver* driver) const;

 private:
  /// These two go before and after any change to what a job holds, or to why it holds it.
  void uncount_lasting(Job& job);
  void count_lasting(Job& job);

  wire::Capacity capacity_;
  FreeResources free_;
  FreeResources beside_actors_;
  FreeResources beside_stalled_;
  std::uint64_t wanted_cpus_ = 0;
  Resources wanted_resources_;
  std::uint32_t freed_cpus_ = 0;
  std::size_t jobs_ = 0;
  std::size_t busy_executors_ = 0;
  bool actors_changed_ = false;
};

}  // namespace callsign::worker::dispatch
