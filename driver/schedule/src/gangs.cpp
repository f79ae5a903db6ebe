#include "gangs.hpp"

#include "endings.hpp"
#include "gang_places.hpp"
#include "rank_calls.hpp"

#include <fmt/core.h>

namespace callsign::driver::schedule {
namespace {

using Fault = Gang::Fault;
using Step = wire::GangStep::Step;
using GangPhase = Gang::Phase;

constexpr std::chrono::seconds renewal_interval{1};

/// When one rank dies, the others fail of the broken connection, and may be heard of first.
bool tells_of_lost_peer(std::string_view message) {
  constexpr std::array signs{"closed by peer", "closed by remote peer", "reset by peer",
                             "Broken pipe", "remote process exited"};
  return std::ranges::any_of(
      signs, [&](const char* sign) { return message.find(sign) != std::string_view::npos; });
}

Fault fault_of(const Cause& cause) {
  if (cause.kind == ErrorKind::task_failed || cause.kind == ErrorKind::task_crashed) {
    if (tells_of_lost_peer(cause.message)) {
      return Fault::lost_peer;
    }
    return cause.kind == ErrorKind::task_failed ? Fault::exception : Fault::crash;
  }
  return cause.kind == ErrorKind::worker_lost ? Fault::crash : Fault::final;
}

/// How long to wait for a likelier cause, before stopping the ranks that could tell of one.
Duration patience_with(Fault fault) {
  if (fault == Fault::lost_peer) {
    return std::chrono::seconds(2);
  }
  return std::chrono::milliseconds(fault == Fault::exception ? 250 : 0);
}

void note_fault(Tables& tables, const Task& rank, Fault fault, Cause cause) {
  Task& task = *gang_of(tables, rank);
  Gang& gang = *task.kin->gang;
  if (fault > gang.fault) {
    gang.fault = fault;
    cause.message =
        fmt::format("rank {} of {} failed: {}", *rank.kin->rank, gang.ranks.size(), cause.message);
    gang.cause = std::move(cause);
    gang.abort_at = std::min(gang.abort_at, tables.now + patience_with(fault));
  }
  tables.dependencies.wake(task.request.id);
}

/// The ranks that we stop answer that they were cancelled, which tells nothing.
void note_failure(Tables& tables, const Task& rank, Cause cause) {
  const bool is_ours = cause.kind == ErrorKind::cancelled &&
                       gang_of(tables, rank)->kin->gang->phase == GangPhase::aborting;
  const Fault fault = is_ours ? Fault::none : fault_of(cause);
  note_fault(tables, rank, fault, std::move(cause));
}

void end_rank(Tables& tables, TaskRef rank, bool has_succeeded) {
  Task& task = *gang_of(tables, *rank);
  ++task.kin->gang->ended;
  if (rank->kin->rank == 0U && task.kin->gang->phase >= GangPhase::running) {
    task.make_extras().checkpoint = rank->checkpoint();
  }
  if (!has_succeeded) {
    tables.tasks.families().doom_children(*rank);
  }
  tables.dependencies.wake(task.request.id);
  tables.tasks.settle(*rank);
  tables.tasks.erase(rank);
}

/// Sends a message to each rank that is still at its worker.
template <class Make>
void tell_ranks(Tables& tables, const Gang& gang, const Make& message_for) {
  for (const Gang::Rank& rank : gang.ranks) {
    if (const std::optional<TaskRef> task = tables.tasks.find(rank.task)) {
      tables.effects.send(rank.worker, message_for((*task)->current()));
    }
  }
}

void take_gang_step(Tables& tables, const Gang& gang, Step step) {
  tell_ranks(tables, gang, [&](const wire::Attempt& attempt) {
    return wire::GangStep{attempt, step};
  });
}

void suspend_ranks(Tables& tables, const Gang& gang) {
  tell_ranks(tables, gang, [](const wire::Attempt& attempt) { return wire::Suspend{attempt}; });
}

/// Gives up all its places.
void withdraw(Tables& tables, TaskRef task) {
  task->kin->withdrawn = std::move(task->kin->gang->ranks);
  task->kin->gang.reset();
  requeue(tables, task);
}

void launch_once_inputs_arrive(Tables& tables, TaskRef task) {
  Gang& gang = *task->kin->gang;
  bool are_all_there = true;
  for (const Gang::Rank& rank : gang.ranks) {
    const Dependencies::Status status =
        tables.dependencies.bring(*task, &tables.workers.at(rank.worker), tables.now);
    if (status.error) {
      return give_up(tables, task, status.error->kind, status.error->message, status.first_cause);
    }
    // It may take these very CPUs to make the input again.
    if (status.is_input_lost) {
      return withdraw(tables, task);
    }
    are_all_there = are_all_there && status.is_ready;
  }
  if (are_all_there) {
    gang.phase = GangPhase::running;
    launch_ranks(tables, *task);
  }
}

void conclude_gang(Tables& tables, TaskRef task) {
  Gang& gang = *task->kin->gang;
  if (gang.fault == Fault::none && gang.result) {
    gang.result->attempt = task->current();
    return succeed(tables, task, {}, gang.result_worker, std::move(*gang.result));
  }
  const Cause cause = std::move(gang.cause);
  const bool has_moved = gang.fault == Fault::handed_back ||
                         (gang.is_draining && cause.kind != ErrorKind::worker_lost);
  task->kin->gang.reset();
  task->make_extras().exception = cause.exception;
  if (task->is_suspended || (has_moved && task->request.options.retries > 0)) {
    ++task->attempt;
    requeue(tables, task);
  } else if (worth_retrying(cause.kind, task->request.options)) {
    retry_or_fail(tables, task, cause.kind, cause.message);
  } else {
    fail(tables, task, cause.kind, cause.message);
  }
}

bool has_draining_worker(Tables& tables, const Gang& gang) {
  return std::ranges::any_of(gang.ranks, [&](const Gang::Rank& rank) {
    return tables.tasks.find(rank.task) && tables.workers.at(rank.worker).group == nullptr;
  });
}

/// Whether actors have taken the room for some rank, or workers have come free for all that wait.
bool should_move(Tables& tables, const Task& task) {
  const Gang& gang = *task.kin->gang;
  std::map<WorkerId, std::uint64_t> counts;
  std::set<WorkerId> awaited;
  for (const Gang::Rank& rank : gang.ranks) {
    ++counts[rank.worker];
    if (!rank.is_held) {
      awaited.insert(rank.worker);
    }
  }
  const ReadyQueue& queue = *task.queue;
  const bool is_crowded = std::ranges::any_of(awaited, [&](WorkerId id) {
    return room_in_time(tables.workers.at(id), queue) < counts[id];
  });
  std::uint64_t to_move = 0;
  for (const WorkerId id : awaited) {
    to_move += counts[id];
  }
  return is_crowded || total_room(queue, room_now, to_move) >= to_move;
}

}  // namespace

Task* gang_of(Tables& tables, const Task& rank) {
  return rank.is_rank() && !rank.settled ? tables.tasks.families().parent_of(rank) : nullptr;
}

void reserve_gang(Tables& tables, TaskRef task, const std::vector<Worker*>& places) {
  tables.tasks.move_to(task, Task::Phase::parked);
  Gang& gang = *(task->kin->gang = std::make_unique<Gang>());
  gang.awaited = places.size();
  gang.renewed_at = tables.now;
  tables.gangs.insert(task->request.id);
  for (Worker* worker : places) {
    reserve_rank(tables, *task, *worker);
  }
}

void advance_gang(Tables& tables, TaskRef task) {
  Gang& gang = *task->kin->gang;
  const bool is_draining = has_draining_worker(tables, gang);
  if (gang.fault == Fault::final) {
    give_up(tables, task, gang.cause.kind, std::string(gang.cause.message));
  } else if (gang.phase < GangPhase::running && (gang.ended > 0 || is_draining)) {
    withdraw(tables, task);
  } else if (gang.phase == GangPhase::reserving && gang.awaited == 0) {
    gang.phase = GangPhase::committing;
    gang.awaited = gang.ranks.size();
    take_gang_step(tables, gang, Step::commit);
  } else if (gang.phase == GangPhase::committing && gang.awaited == 0) {
    launch_once_inputs_arrive(tables, task);
  } else if (gang.ended == gang.ranks.size()) {
    conclude_gang(tables, task);
  } else if (gang.phase == GangPhase::running && tables.now >= gang.abort_at) {
    gang.phase = GangPhase::aborting;
    take_gang_step(tables, gang, Step::abort);
  } else if (is_draining && !std::exchange(gang.is_draining, true) &&
             task->request.options.retries > 0) {
    // Rank 0 holds the state to save, and may be on another worker.
    suspend_ranks(tables, gang);
  }
}

bool suspend_gang(Tables& tables, Task& task) {
  const bool is_running = task.kin && task.kin->gang && task.kin->gang->phase >= GangPhase::running;
  if (is_running) {
    task.is_suspended = true;
    suspend_ranks(tables, *task.kin->gang);
  }
  return is_running;
}

void tick_gangs(Tables& tables) {
  std::erase_if(tables.gangs, [&](wire::TaskId id) {
    const std::optional<TaskRef> task = tables.tasks.find(id);
    if (!task || !(*task)->kin || !(*task)->kin->gang) {
      return true;
    }
    Gang& gang = *(*task)->kin->gang;
    if (gang.phase == GangPhase::running && tables.now >= gang.abort_at) {
      tables.dependencies.wake(id);
    } else if (gang.phase == GangPhase::reserving && gang.ended == 0 && gang.awaited > 0 &&
               tables.now - gang.renewed_at >= renewal_interval) {
      gang.renewed_at = tables.now;
      should_move(tables, **task) ? withdraw(tables, *task)
                                  : take_gang_step(tables, gang, Step::renew);
    }
    return false;
  });
}

void on_rank_answer(Tables& tables, TaskRef rank, wire::Reserved&& reserved) {
  Task& task = *gang_of(tables, *rank);
  Gang& gang = *task.kin->gang;
  Gang::Rank& place = gang.ranks[*rank->kin->rank];
  const bool is_commit = gang.phase == GangPhase::committing;
  if (gang.awaited == 0 || place.is_held != is_commit ||
      (is_commit && rank->kin->rank == 0U && reserved.port == 0)) {
    throw BadMessage("a worker tells of a place that it was not asked for");
  }
  place.is_held = true;
  place.gpus = std::move(reserved.gpus);
  gang.port = rank->kin->rank == 0U ? reserved.port : gang.port;
  if (--gang.awaited == 0) {
    tables.dependencies.wake(task.request.id);
  }
}

void on_rank_answer(Tables& tables, TaskRef rank, wire::Result&& result) {
  Gang& gang = *gang_of(tables, *rank)->kin->gang;
  if (result.stored_bytes > 0 || gang.phase < GangPhase::running) {
    throw BadMessage("a rank has a result that it can't have");
  }
  if (result.value.empty()) {
    note_failure(
        tables, *rank,
        {ErrorKind::limit_exceeded, "its result is more than the driver's memory can hold"});
  } else if (rank->kin->rank == 0U) {
    gang.result = std::move(result);
    gang.result_worker = rank->worker->own_id;
  }
  end_rank(tables, rank, true);
}

void on_rank_answer(Tables& tables, TaskRef rank, wire::Failure&& failure) {
  Gang& gang = *gang_of(tables, *rank)->kin->gang;
  gang.is_draining = gang.is_draining ||
                     (rank->worker->group == nullptr && failure.kind != ErrorKind::worker_lost);
  note_failure(tables, *rank,
               {failure.kind, std::move(failure.message), std::move(failure.exception)});
  end_rank(tables, rank, false);
}

void on_rank_answer(Tables& tables, TaskRef rank, wire::Returned&& /*returned*/) {
  note_fault(
      tables, *rank, Fault::handed_back,
      {ErrorKind::worker_lost, fmt::format("{} was running when a worker of its gang was told to "
                                           "stop, and with no retries it may not run again",
                                           rank->name())});
  end_rank(tables, rank, false);
}

void on_rank_answer(Tables& tables, TaskRef rank, wire::Lingering&& lingering) {
  note_failure(tables, *rank, {lingering.kind, std::move(lingering.message)});
}

}  // namespace callsign::driver::schedule
