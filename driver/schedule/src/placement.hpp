#pragma once

#include "kernel_locations.hpp"
#include "schedule/objects.hpp"
#include "worker_table.hpp"

namespace callsign::driver::schedule {

/// Chooses a worker for a task. It reads the tables, and moves no task.
///
/// Tasks are placed in passes, in turn. When one must wait, its queue is blocked for the rest
/// of the pass, and later tasks may not take the room that it waits for.
class Placement {
 public:
  Placement(WorkerTable& workers, const KernelLocations& kernels, const Objects& objects)
      : workers_(workers), kernels_(kernels), objects_(objects) {}

  void begin_pass() { ++pass_; }
  bool is_blocked(const ReadyQueue& queue) const { return queue.blocked_in_pass == pass_; }
  /// Keeps later tasks from its groups' CPUs, or else only from the other resources that it needs.
  void block(ReadyQueue& queue, bool for_cpus);

  struct Decision {
    enum class Kind { wait, place, too_large };
    Kind kind = Kind::wait;
    Worker* worker = nullptr;
  };
  /// For the queue's first task. To `wait` blocks the queue.
  Decision choose(ReadyQueue& queue);
  /// For the first of a queue of gangs: a worker for each rank. If it must wait, this is empty, and
  /// the queue is blocked.
  std::vector<Worker*> choose_for_gang(ReadyQueue& queue);
  /// For a task whose stored inputs all exist: `best`, or a worker that is nearer to them. Null if
  /// the task must wait, which blocks its queue.
  Worker* choose_near_inputs(const Task& task, Worker& best);

  /// The best in rank that has the task's other resources free, or else some of each. Null if there
  /// is none. `held_back` is set if a worker that may have room was left out.
  enum class HeldBack { no, by_compile, by_parents };
  Worker* best_worker(const Task& task, HeldBack* held_back = nullptr);
  /// Lets one task go to a worker that has too many waiting parents like it.
  void allow_another_parent() { allows_another_parent_ = true; }
  /// Whether actors, paused streams and waiting parents hold too much of every worker that could
  /// run the queue's tasks.
  bool is_crowded_out(const ReadyQueue& queue);
  Duration time_to_move_inputs(const Task& task, const Worker& worker) const;

  /// A worker may suit a queue and yet be among the best in no one order. So each tick calls this
  /// to look at a few more, and within `longest_search` it has looked at all.
  void search_further(ReadyQueue& queue);
  Duration longest_search() const;

 private:
  Decision choose_for_light_actor(ReadyQueue& queue);
  bool can_take(const Task& task, const Worker& worker) const;
  Worker& worker_with_variant(const Task& task, Worker& best);
  bool has_room_beside_actors(const WorkerGroup& group, const ReadyQueue& queue);
  template <class Test>
  bool any_of_best(const WorkerGroup& group, const ReadyQueue& queue, const Test& suffices);

  WorkerTable& workers_;
  const KernelLocations& kernels_;
  const Objects& objects_;
  std::uint64_t pass_ = 0;
  bool allows_another_parent_ = false;
};

/// The size of the largest of a task's arguments, checkpoint and inputs.
std::uint64_t largest_payload(const Task& task);

}  // namespace callsign::driver::schedule
