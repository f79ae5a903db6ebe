#include "runs.hpp"

#include "wire/rows.hpp"

namespace callsign::driver::schedule {
namespace {

/// Half of what an executor is given ahead, so that the next run is there when this one ends.
constexpr std::chrono::microseconds run_time{500};
/// A function whose rows often fail, print or return much gets short runs, or none.
constexpr std::uint32_t steady_rows_for_each = 16;

std::uint32_t longest_run(const Task& task) {
  const ReadyQueue& queue = *task.queue;
  // The later rows of a run are sent ahead, so none may be that must not be started twice.
  if (!task.may_go_ahead() || queue.has_parents) {
    return 1;
  }
  return static_cast<std::uint32_t>(std::clamp<std::int64_t>(
      run_time / queue.estimate.get(), 1, std::max(queue.steady_rows / steady_rows_for_each, 1U)));
}

void drop_first_rows(TaskRequest& request, std::uint32_t count) {
  const os::Buffer rows = request.arguments.piece(0);
  const std::size_t bytes = wire::bytes_of_rows(rows.bytes(), count);
  request.arguments = wire::Payload(rows.slice(bytes, rows.size - bytes));
  request.rows.first += count;
  request.rows.count -= count;
}

/// Queues the rows after the first `kept` as a new task.
void split(Tables& tables, Task& task, std::uint32_t kept) {
  TaskRequest rest = task.request;
  drop_first_rows(rest, kept);
  rest.root = task.turn().root;
  rest.id = wire::TaskId{static_cast<std::uint64_t>(rest.root) + rest.rows.first};
  rest.slot = tables.effects.make_slot(rest.id);
  const os::Buffer rows = task.request.arguments.piece(0);
  task.request.arguments = wire::Payload(rows.slice(0, rows.size - rest.arguments.size()));
  task.request.rows.count = kept;

  const auto added = tables.tasks.add(std::move(rest));
  added->attempt = task.attempt;
  added->failures = task.failures;
  added->was_stranded = task.was_stranded;
  tables.tasks.move_to(added, Task::Phase::queued);
  added->since = task.since;
}

}  // namespace

void cut_run(Tables& tables, Task& task) {
  if (const std::uint32_t longest = longest_run(task); task.rows() > longest) {
    split(tables, task, longest);
  }
}

void on_answer(Tables& tables, TaskRef task, wire::RunProgress&& progress) {
  // All of its rows have had their outcome, and it keeps them only to wait for the last answer.
  if (task->settled) {
    return;
  }
  if (!task->request.rows.group || progress.kept == 0 ||
      std::uint64_t{progress.done} + progress.kept > task->rows() ||
      wire::bytes_of_rows(progress.value.piece(0).bytes(), progress.done) !=
          progress.value.size()) {
    throw BadMessage("a worker reports on rows that it doesn't have");
  }
  ReadyQueue& queue = *task->queue;
  if (const RowRange& rows = task->request.rows; progress.done > 0) {
    queue.estimate.observe(progress.time / progress.done);
    queue.count_steady_rows(progress.done);
    tables.effects.rows_succeeded({rows.group, rows.first, progress.done},
                                  std::move(progress.value), progress.time);
    drop_first_rows(task->request, progress.done);
  }
  if (progress.kept < task->rows()) {
    queue.steady_rows /= 2;
    split(tables, *task, progress.kept);
  }
}

}  // namespace callsign::driver::schedule
