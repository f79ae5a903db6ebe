#pragma once

#include "records.hpp"

#include <unordered_map>

namespace callsign::driver::schedule {

/// The connected workers, and what our tasks have booked of each. It keeps each group's workers in
/// order of merit, so that the best for a task is found by looking at a few, however many there
/// are.
class WorkerTable {
 public:
  explicit WorkerTable(bool allow_mixed_builds) : functions_(allow_mixed_builds) {}

  /// The worker is in no group until `join`. These two throw BadMessage for a bad greeting or
  /// catalog.
  std::pair<Worker&, GroupId> add(WorkerId id, const wire::Welcome& welcome);
  GroupId group_after_reload(const Worker& worker, const wire::Payload& catalog);
  /// These two return whether the set of groups with workers has changed, and so the routes.
  bool join(Worker& worker, GroupId id);
  bool leave(Worker& worker);
  void erase(WorkerId id);

  Worker& at(WorkerId id) { return workers_.at(id); }
  /// Null if it has gone.
  Worker* find(WorkerId id);
  std::unordered_map<WorkerId, Worker>& all() { return workers_; }
  const std::set<WorkerId>& ids() const { return ids_; }
  WorkerGroup& group(GroupId id) { return groups_.at(id); }
  FunctionDirectory& functions() { return functions_; }

  /// Counts what a task will need of its worker, from the time that its inputs set out.
  void book(Task& task, Worker& worker);
  void unbook(Task& task, Worker& worker);
  /// For a task that a worker has.
  void set_phase(Task& task, Task::Phase phase);
  /// Call after any other change to a worker's counts or load.
  void rerank(Worker& worker);
  /// Starts to keep the group in order of this resource too, unless it is kept so.
  static void rank_by_resource(WorkerGroup& group, const std::string& kind);

  std::uint64_t total_cpus() const { return total_cpus_; }
  std::size_t free_count() const { return free_count_; }
  /// How many have been asked to give tasks back, and have not answered.
  std::size_t recalling_count() const { return recalling_count_; }
  /// Those at which tasks of ours wait that have not been recalled.
  std::size_t overloaded_count() const { return overloaded_.size(); }
  /// Goes round them. Quick looks and thorough ones each keep their own place.
  Worker& next_overloaded(bool is_thorough);

  /// How many workers like the last that joined the booked tasks would fill, with these further
  /// needs.
  std::uint64_t workers_needed(std::uint64_t more_cpus, Resources more_resources) const;

  /// Whether any worker so far, even one that has gone, was large enough for one of its tasks.
  bool has_ever_had_room_for(const ReadyQueue& queue) const;

 private:
  void add_cpu_shares(Worker& worker, std::int64_t thousandths);
  static void rank_by_resources(Worker& worker);

  FunctionDirectory functions_;
  std::unordered_map<WorkerId, Worker> workers_;
  std::set<WorkerId> ids_;
  std::map<GroupId, WorkerGroup> groups_;
  wire::Capacity last_capacity_;
  std::set<std::pair<std::uint32_t, Resources>> capacities_seen_;
  std::set<WorkerId> overloaded_;
  std::array<WorkerId, 2> last_overloaded_{};
  std::uint64_t total_cpus_ = 0;
  std::uint64_t booked_cpus_ = 0;
  Resources booked_resources_;
  std::size_t free_count_ = 0;
  std::size_t recalling_count_ = 0;
};

}  // namespace callsign::driver::schedule
