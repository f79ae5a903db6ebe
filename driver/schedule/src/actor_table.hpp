#pragma once

#include "records.hpp"

#include <unordered_map>

namespace callsign::driver::schedule {

/// The actors, each under the id of its constructor's task, and the order of their calls across
/// restarts. That task stays at its worker while the actor lives, and is retried to restart it.
class ActorTable {
 public:
  struct Entry {
    std::shared_ptr<const FunctionDirectory::Offers> build{};
    std::set<wire::TaskId> unsent{};
    std::size_t sent = 0;
    /// How many of `sent` went to an earlier life. They must come back before any other goes out.
    std::size_t stale = 0;
    bool alive = false;
    bool released = false;
    /// For a replica.
    wire::TaskId pool{};
  };

  /// Several actors behind one handle, which has the id of the first.
  struct Pool {
    /// Those that live or may yet, with their constructors' slots.
    std::map<wire::TaskId, ResultSlot> replicas{};
    /// The calls that could run, and that no replica has.
    std::set<wire::TaskId> unassigned{};
    /// All its calls.
    std::size_t calls = 0;
    bool released = false;
  };

  Entry& operator[](wire::TaskId constructor) { return actors_[constructor]; }
  /// Null if it has gone.
  Entry* find(wire::TaskId constructor);
  const std::unordered_map<wire::TaskId, Entry>& all() const { return actors_; }
  void erase(wire::TaskId constructor) { actors_.erase(constructor); }

  Pool& add_pool(wire::TaskId id) { return pools_[id]; }
  /// Null if it has gone, or if this is a single actor.
  Pool* find_pool(wire::TaskId id);
  const std::map<wire::TaskId, Pool>& pools() const { return pools_; }
  void erase_pool(wire::TaskId id) { pools_.erase(id); }

  /// An actor or a pool is released when its last user goes: the program, if that built it, and
  /// each task that has its handle. These ignore an id that is 0, or is of one that has been
  /// released.
  void add_handle(wire::TaskId id, bool is_programs);
  void add_user(wire::TaskId id);
  void remove_user(wire::TaskId id);
  /// For the program. It may come more than once.
  void release(wire::TaskId id);
  /// Releases it even though tasks have its handle.
  void release_for_all(wire::TaskId id);
  /// Whether it, or the pool that it is a replica of, is yet to be released.
  bool is_in_use(wire::TaskId id);
  bool do_tasks_have_handles() const { return task_users_ > 0; }
  bool has_handles() const { return !handles_.empty(); }

  /// Puts a method that no worker has in line: at its actor, or at its pool.
  void line_up(Task& method);
  /// A constructor or a method has left its worker.
  void task_left(const Task& task);
  /// A method came back unanswered. Unless it was recalled, that means that its actor is going.
  /// Call it before `task_left`.
  void method_came_back(const Task& method);
  void method_forgotten(const Task& method);

  /// Notes that something has changed for an actor, so that it may have calls to send or to fail.
  void wake(wire::TaskId constructor) { woken_.insert(constructor); }
  std::optional<wire::TaskId> take_woken();
  void wake_pool(wire::TaskId id) { woken_pools_.insert(id); }
  std::optional<wire::TaskId> take_woken_pool();

 private:
  struct Users {
    bool has_program;
    std::size_t tasks = 0;
  };

  void release_if_unused(std::unordered_map<wire::TaskId, Users>::iterator handle);

  std::unordered_map<wire::TaskId, Entry> actors_;
  std::map<wire::TaskId, Pool> pools_;
  std::unordered_map<wire::TaskId, Users> handles_;
  std::size_t task_users_ = 0;
  std::set<wire::TaskId> woken_;
  std::set<wire::TaskId> woken_pools_;
};

}  // namespace callsign::driver::schedule
