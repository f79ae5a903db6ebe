#include "replies.hpp"

#include "schedule/child_messages.hpp"

namespace callsign::driver::schedule {
namespace {

using ReplyKind = wire::Reply::Kind;

/// Null unless the attempt that submitted the task is still running.
Task* reader_of(Tables& tables, const Task& task) {
  const std::optional<TaskRef> reader =
      task.kin ? tables.tasks.find(task.kin->reader.task) : std::nullopt;
  const bool is_running = reader && (*reader)->worker != nullptr && !(*reader)->worker->is_lost;
  return is_running && (*reader)->current() == task.kin->reader && (*reader)->kin ? &**reader
                                                                                  : nullptr;
}

void tell_rows(Tables& tables, const TaskRequest& request) {
  if (request.rows.group) {
    tables.effects.rows_settled(request.rows, request.slot);
  }
}

}  // namespace

void reply(Tables& tables, Task& holder, wire::Reply&& reply) {
  ++holder.kin->requests.replies;
  tables.tasks.set_waiting(holder, false);
  reply.attempt = holder.current();
  tables.effects.send(holder.worker->id, std::move(reply));
}

void reply_failure(Tables& tables, Task& holder, std::uint64_t number, const Cause& cause) {
  reply(tables, holder, {ReplyKind::failure, number, encode_cause(cause)});
}

void tell_success(Tables& tables, Task& task, const std::shared_ptr<const std::string>& worker,
                  wire::Result&& result) {
  if (!task.request.is_internal) {
    tables.effects.succeed(task.request.slot, worker, std::move(result));
    tell_rows(tables, task.request);
  } else if (Task* reader = reader_of(tables, task)) {
    const bool is_stored = result.value.empty();
    reply(tables, *reader,
          {is_stored ? ReplyKind::stored : ReplyKind::result, task.kin->number,
           ChildRun{*worker, result.attempt.number, result.run}.encode(), std::move(result.value)});
  }
}

void tell_failure(Tables& tables, Task& task, ErrorKind kind, const std::string& message) {
  if (!task.request.is_internal) {
    tables.effects.fail(task.request.slot, kind, message);
    tell_rows(tables, task.request);
  } else if (Task* reader = reader_of(tables, task)) {
    reply_failure(tables, *reader, task.kin->number,
                  {kind, message, task.request.slot->cause->exception});
  }
}

void tell_item(Tables& tables, Task& task, wire::Payload item) {
  if (!task.request.is_internal) {
    tables.effects.item(task.request.slot, std::move(item));
  } else if (Task* reader = reader_of(tables, task)) {
    reply(tables, *reader, {ReplyKind::item, task.kin->number, {}, std::move(item)});
  }
}

void tell_metrics(Tables& tables, Task& task, wire::Payload metrics) {
  if (!task.request.is_internal) {
    tables.effects.reported(task.request.slot, std::move(metrics));
  } else if (Task* reader = reader_of(tables, task)) {
    reply(tables, *reader, {ReplyKind::metrics, task.kin->number, {}, std::move(metrics)});
  }
}

}  // namespace callsign::driver::schedule
