// Pools: actors that share one handle. A call waits at its pool until some replica can take it.
#pragma once

#include "tables.hpp"

namespace callsign::driver::schedule {

/// For one actor: enough calls to hide the round trip, and few enough to leave the worker's credit
/// to others.
inline constexpr std::size_t max_sent_calls = 64;

/// Adds and returns the other replicas of a constructor that has just been added.
std::vector<TaskRef> add_replicas(Tables& tables, Task& first);
/// Shares out the pool's calls, and ends it once it is released and they are done.
void serve_pool(Tables& tables, wire::TaskId id);
/// Recalls calls that wait behind others while a replica is idle. Call every bounds::tick.
void rebalance_pools(Tables& tables);

}  // namespace callsign::driver::schedule
