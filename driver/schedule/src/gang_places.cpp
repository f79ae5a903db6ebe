#include "gang_places.hpp"

namespace callsign::driver::schedule {
namespace {

struct HostRoom {
  std::uint64_t ranks = 0;
  std::vector<std::pair<std::uint64_t, Worker*>> workers{};
};

std::uint64_t room_in_credit(const Worker& worker) {
  return worker.capacity.admits(worker.calls(), worker.bytes, 0) &&
                 worker.bytes <= worker.capacity.credit_bytes
             ? worker.capacity.max_calls - worker.calls()
             : 0;
}

}  // namespace

std::uint64_t room_when_empty(const Worker& worker, const ReadyQueue& queue) {
  return worker.room_beside(queue, 0, 0, {});
}

std::uint64_t room_in_time(const Worker& worker, const ReadyQueue& queue) {
  return worker.room_beside_actors(queue);
}

std::uint64_t room_beside_ours(const Worker& worker, const ReadyQueue& queue) {
  return std::min(
      {worker.room_beside(queue, worker.cpus + worker.staging_cpus, 0, worker.resources),
       room_in_time(worker, queue), room_in_credit(worker)});
}

std::uint64_t room_but_for_cpus(const Worker& worker, const ReadyQueue& queue) {
  return std::min(worker.room_beside(queue, 0, 0, worker.resources), room_in_time(worker, queue));
}

std::uint64_t room_now(const Worker& worker, const ReadyQueue& queue) {
  Resources held = worker.resources;
  add(held, worker.load.others_resources);
  return std::min(worker.room_beside(
                      queue, worker.cpus + worker.staging_cpus + worker.load.others_cpus, 0, held),
                  room_beside_ours(worker, queue));
}

std::uint64_t total_room(const ReadyQueue& queue, RoomAt room_at, std::uint64_t enough) {
  std::uint64_t total = 0;
  for (const ReadyQueue::Route& route : queue.routes) {
    for (auto rank = route.group->ranks.begin(); rank != route.group->ranks.end() && total < enough;
         ++rank) {
      total += room_at(*rank->worker, queue);
    }
  }
  return total;
}

std::vector<Worker*> pack_ranks(const ReadyQueue& queue, RoomAt room_at) {
  std::map<std::string_view, HostRoom> by_name;
  std::uint64_t total = 0;
  for (const ReadyQueue::Route& route : queue.routes) {
    for (auto rank = route.group->ranks.begin();
         rank != route.group->ranks.end() && rank->room == Rank::Room::open; ++rank) {
      if (const std::uint64_t room = room_at(*rank->worker, queue); room > 0) {
        HostRoom& host = by_name[rank->worker->host];
        host.ranks += room;
        host.workers.emplace_back(room, rank->worker);
        total += room;
      }
    }
  }
  if (total < queue.ranks) {
    return {};
  }
  std::multimap<std::uint64_t, HostRoom*> by_room;
  for (auto& [name, host] : by_name) {
    by_room.emplace(host.ranks, &host);
  }
  std::vector<Worker*> places;
  while (places.size() < queue.ranks) {
    // The smallest host that takes all the rest, or else the largest.
    const auto fitting = by_room.lower_bound(queue.ranks - places.size());
    HostRoom& host =
        *by_room.extract(fitting != by_room.end() ? fitting : std::prev(fitting)).mapped();
    std::ranges::stable_sort(host.workers,
                             [](const auto& a, const auto& b) { return a.first > b.first; });
    for (const auto& [room, worker] : host.workers) {
      places.insert(places.end(), std::min<std::size_t>(room, queue.ranks - places.size()), worker);
    }
  }
  return places;
}

}  // namespace callsign::driver::schedule
