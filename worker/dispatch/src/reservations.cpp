#include "reservations.hpp"

#include "jobs.hpp"
#include "text/wording.hpp"

#include <algorithm>

namespace callsign::worker::dispatch {
namespace {

using Phase = Reservation::Phase;

void tell_reserved(Tables& tables, const Job& rank, std::uint16_t port) {
  std::vector<std::string> ids;
  for (const std::uint32_t position : rank.reservation->allotted->gpus) {
    ids.push_back(tables.settings.gpus.at(position));
  }
  tables.effects.send(rank.driver->id, wire::Reserved{rank.call.attempt, port, join(ids, ",")});
}

template <class Test>
void return_held_if(Tables& tables, const Test& test) {
  for (const Jobs::iterator rank : std::vector(tables.ranks)) {
    if (rank->is_in(Phase::held) && test(*rank)) {
      finish(tables, rank, wire::Returned{rank->call.attempt, false});
    }
  }
}

void start_rank(Tables& tables, Jobs::iterator rank) {
  const ExecutorResources allotted = *rank->reservation->allotted;
  if (rank->image->broken()) {
    return finish(tables, rank, failure(tables, *rank, ErrorKind::task_crashed, no_longer_loads));
  }
  Executor* executor =
      tables.executors.executor_for(*rank, FreeResources(tables.settings.capacity, allotted));
  if (executor == nullptr) {
    return;
  }
  assign(tables, rank, *executor);
  if (executor->jobs.empty()) {
    std::erase(executor->image->idle, executor);
    tables.executors.kill(*executor);
  }
}

}  // namespace

bool is_outranked(const Tables& tables, const Job& rank) {
  return std::ranges::any_of(tables.ranks, [&](Jobs::iterator other) {
    return other->is_in(Phase::waiting) && other->call.rank->gang < rank.call.rank->gang &&
           tables.accounts.beside_actors().allot(other->call);
  });
}

bool fits_in_time(const Tables& tables, const Job& job) {
  if (tables.ranks.empty() || job.reservation) {
    return tables.accounts.beside_actors().allot(job.call).has_value();
  }
  FreeResources left = tables.accounts.beside_actors();
  for (const Jobs::iterator rank : tables.ranks) {
    if (rank->is_in(Phase::held)) {
      left.take(*rank->reservation->allotted, rank->call.resources);
    }
  }
  return left.allot(job.call).has_value();
}

void hold_place(Tables& tables, Jobs::iterator rank, const ExecutorResources& allotted) {
  Driver& driver = *rank->driver;
  driver.reserved.splice(driver.reserved.end(), driver.queue, rank);
  rank->reservation->phase = Phase::held;
  rank->reservation->renewed_at = tables.now;
  tables.accounts.hold_place(*rank, allotted);
  tell_reserved(tables, *rank, 0);
}

void take_step(Tables& tables, Jobs::iterator rank, wire::GangStep::Step step) {
  using Step = wire::GangStep::Step;
  if (!rank->reservation || (step == Step::commit && !rank->is_in(Phase::held))) {
    throw BadMessage("a step of a gang is for a call that holds no place");
  }
  if (step == Step::renew) {
    rank->reservation->renewed_at = tables.now;
  } else if (step == Step::commit) {
    rank->reservation->phase = Phase::committed;
    tell_reserved(tables, *rank, rank->call.rank->rank == 0 ? tables.effects.free_port() : 0);
  } else {
    cancel_job(tables, rank, std::min<Duration>(rank->call.grace, bounds::abort_grace));
  }
}

void launch(Job& rank, wire::Call&& call) {
  if (!rank.is_in(Phase::committed) || call.cpus != rank.call.cpus ||
      call.resources != rank.call.resources || call.cpu_share != 0) {
    throw BadMessage("a rank is launched without a place that is committed to it");
  }
  call.function = rank.call.function;
  rank.call = std::move(call);
  rank.reservation->phase = Phase::launched;
}

void serve_ranks(Tables& tables) {
  std::optional<wire::GangAge> oldest;
  for (const Jobs::iterator rank : std::vector(tables.ranks)) {
    if (rank->is_in(Phase::launched) && rank->reservation->allotted) {
      start_rank(tables, rank);
    } else if (rank->is_in(Phase::waiting) && !tables.accounts.free().allot(rank->call) &&
               tables.accounts.beside_actors().allot(rank->call)) {
      oldest = std::min(oldest.value_or(rank->call.rank->gang), rank->call.rank->gang);
    }
  }
  if (oldest) {
    return_held_if(tables, [&](const Job& rank) { return *oldest < rank.call.rank->gang; });
  }
}

void expire_places(Tables& tables) {
  return_held_if(tables, [&](const Job& rank) {
    return tables.now - rank.reservation->renewed_at > bounds::reservation_lease;
  });
}

}  // namespace callsign::worker::dispatch
