// Where a gang's ranks could go. These functions only read the tables.
#pragma once

#include "records.hpp"

namespace callsign::driver::schedule {

/// How many of the queue's ranks a worker could take, in some sense.
using RoomAt = std::uint64_t (*)(const Worker& worker, const ReadyQueue& queue);

/// If it had nothing else.
std::uint64_t room_when_empty(const Worker& worker, const ReadyQueue& queue);
/// If all its tasks ended, apart from actors, unread streams and waiting parents.
std::uint64_t room_in_time(const Worker& worker, const ReadyQueue& queue);
/// Now, as far as our own tasks go; and the same if CPUs were no matter.
std::uint64_t room_beside_ours(const Worker& worker, const ReadyQueue& queue);
std::uint64_t room_but_for_cpus(const Worker& worker, const ReadyQueue& queue);
/// Now, beside all drivers' tasks.
std::uint64_t room_now(const Worker& worker, const ReadyQueue& queue);

/// The sum over the workers that serve the queue. It stops counting once it has `enough`.
std::uint64_t total_room(const ReadyQueue& queue, RoomAt room_at, std::uint64_t enough);
/// A worker for each rank, on few hosts, with the ranks of a host together. Empty if they don't
/// fit.
std::vector<Worker*> pack_ranks(const ReadyQueue& queue, RoomAt room_at);

}  // namespace callsign::driver::schedule
