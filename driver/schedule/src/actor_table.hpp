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
  };

  Entry& operator[](wire::TaskId constructor) { return actors_[constructor]; }
  /// Null if it has gone.
  Entry* find(wire::TaskId constructor);
  const std::unordered_map<wire::TaskId, Entry>& all() const { return actors_; }
  void erase(wire::TaskId constructor) { actors_.erase(constructor); }

  void release(wire::TaskId constructor);
  /// A constructor or a method has left its worker.
  void task_left(const Task& task);
  /// A method came back unanswered, which means that its actor is going. Call it before
  /// `task_left`.
  void method_came_back(const Task& method);
  void method_forgotten(const Task& method);

  /// Notes that something has changed for an actor, so that it may have calls to send or to fail.
  void wake(wire::TaskId constructor) { woken_.insert(constructor); }
  std::optional<wire::TaskId> take_woken();

 private:
  std::unordered_map<wire::TaskId, Entry> actors_;
  std::set<wire::TaskId> woken_;
};

}  // namespace callsign::driver::schedule
