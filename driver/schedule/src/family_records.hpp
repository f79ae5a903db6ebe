// What the scheduler keeps for a task that has a parent, has children, or is a gang.
#pragma once

#include "cache_records.hpp"

#include <map>
#include <set>

namespace callsign::driver::schedule {

/// One attempt of a gang. Its own task is parked, and each rank is a child of that.
struct Gang {
  enum class Phase : std::uint8_t { reserving, committing, running, aborting };

  struct Rank {
    wire::TaskId task;
    WorkerId worker;
    std::string gpus{};
    bool is_held = false;
  };

  /// What may have stopped the gang, from the least likely to be the first cause to the most.
  enum class Fault : std::uint8_t { none, lost_peer, exception, handed_back, crash, final };

  std::vector<Rank> ranks{};
  Phase phase = Phase::reserving;
  /// How many ranks have yet to answer in this phase, and how many have left their workers.
  std::size_t awaited = 0;
  std::size_t ended = 0;
  std::uint16_t port = 0;
  Time renewed_at{};
  /// The worker of some rank has been told to stop.
  bool is_draining = false;

  Fault fault = Fault::none;
  Cause cause{};
  Time abort_at = Time::max();
  /// Rank 0's, until the others have ended too.
  std::optional<wire::Result> result{};
  std::shared_ptr<const std::string> result_worker{};
};

struct Kin {
  /// A future, a reference or an actor that a task knows by a number.
  struct Held {
    ResultSlot slot;
    /// 0 for a reference that is no child's.
    wire::TaskId task{};
    bool is_actor = false;
  };

  /// The task whose failure cancels this one. When that succeeds, its own parent takes its place.
  wire::TaskId parent{};
  std::set<wire::TaskId> children{};
  /// How many of the tasks above it have a process.
  std::uint32_t live_ancestors = 0;
  /// Its parent has failed, and it is about to be cancelled.
  bool is_doomed = false;
  /// A task below it has no retries, so neither has it.
  bool has_lost_retries = false;

  /// For an actor that waits for a call of its own: since when, or the end of time once reported.
  Time in_circle_since{};

  /// That of the nearest cached call above it, if there is one.
  std::shared_ptr<CalleeLog> callee_log{};

  /// For a child: the attempt that is told how it ends, and that attempt's number for it.
  wire::Attempt reader{};
  std::uint64_t number = 0;

  /// These are of its attempt at a worker. An actor has them for all its methods.
  struct Requests {
    std::map<std::uint64_t, Held> held{};
    /// The stored values that it has asked for, by the numbers of those requests.
    std::map<std::uint64_t, ResultSlot> fetches{};
    std::uint64_t replies = 0;
    /// The future that it is about to return.
    ResultSlot forward{};
  };
  Requests requests{};

  /// Once it has returned a future, which is then its one input: how its own part ran.
  struct Forwarded {
    wire::Result result;
    std::shared_ptr<const std::string> worker;
  };
  std::unique_ptr<Forwarded> forwarded{};

  /// For a gang: its age, and its attempt from when that has been placed.
  std::uint64_t gang_nanos = 0;
  std::unique_ptr<Gang> gang{};
  /// The ranks whose places it has given up. It is placed anew only once those are free.
  std::vector<Gang::Rank> withdrawn{};
  /// For one of its ranks.
  std::optional<std::uint32_t> rank{};
};

}  // namespace callsign::driver::schedule
