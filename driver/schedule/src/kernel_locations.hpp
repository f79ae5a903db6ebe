#pragma once

#include "records.hpp"

namespace callsign::driver::schedule {

/// Which workers have which variants of kernels, and which task is compiling each on a host. It is
/// all a hint: a worker that lacks a variant compiles it when a call comes.
class KernelLocations {
 public:
  void add(Worker& worker, wire::VariantName variant);
  void worker_lost(const Worker& worker);

  /// The first task that is booked at a host that lacks its variant counts as compiling it there.
  static void task_booked(const Task& task, const Worker& worker);
  static void task_unbooked(const Task& task, const Worker& worker);
  /// The task's worker has its variant now.
  void task_prepared(const Task& task);
  /// Whether the task would only wait there for another's compile, in a slot that others can use.
  static bool awaits_compile(const Task& task, const Worker& worker);

  std::vector<WorkerId> some_holders(wire::VariantName variant) const;

 private:
  std::set<std::pair<wire::VariantName, WorkerId>> holders_;
};

}  // namespace callsign::driver::schedule
