#include "children.hpp"

#include "endings.hpp"
#include "replies.hpp"
#include "schedule/child_messages.hpp"
#include "sending.hpp"

#include <fmt/core.h>

namespace callsign::driver::schedule {
namespace {

using RequestKind = wire::Request::Kind;

const Kin::Held& held_by(const Task& holder, std::uint64_t number) {
  const auto found = holder.kin->requests.held.find(number);
  if (found == holder.kin->requests.held.end()) {
    throw BadMessage("it used a future, a reference or an actor that it doesn't have");
  }
  return found->second;
}

/// The method that is running, or else the holder itself.
Task& caller_of(Tables& tables, Task& holder, const wire::Request& request) {
  const std::optional<TaskRef> method = tables.tasks.find(request.caller);
  return method && (*method)->request.actor == holder.request.id ? **method : holder;
}

/// Running an ancestor again would run the child again.
void forbid_retries(Tables& tables, Task& parent) {
  for (Task* task = &parent;
       task != nullptr && !std::exchange(task->make_kin().has_lost_retries, true);
       task = tables.tasks.families().parent_of(*task)) {
    task->request.options.retries = 0;
    if (TaskListener* listener = task->listener()) {
      listener->may_not_repeat();
    }
  }
}

ResultSlot failed_slot(const Error& error) {
  auto slot = std::make_shared<Outcome>();
  slot->phase = Outcome::Phase::failed;
  slot->cause = std::make_shared<const Cause>(Cause{error.kind(), error.what()});
  return slot;
}

void require_arrived(const wire::Payload& value) {
  if (value.empty()) {
    throw LimitExceeded("a task has sent more than the driver's memory can hold");
  }
}

const PinnedFunction& function_for(Tables& tables, const Task& caller, const ChildCall& call) {
  if (caller.kin && caller.kin->live_ancestors >= bounds::max_waiting_ancestors) {
    throw LimitExceeded(fmt::format(
        "{} was not called, since {} tasks above it are running or waiting, each in a process\n"
        "  a task that returns its child's future, and doesn't wait for it, frees its process",
        call.name, bounds::max_waiting_ancestors));
  }
  return tables.workers.functions().pin_build(call.name, call.fingerprint, call.build);
}

/// Throws BadMessage for a call that the task's own library would have refused.
TaskRequest request_for(const Task& holder, const Task& caller, const PinnedFunction& function,
                        const ChildCall& call) {
  const TaskOptions& options = call.options;
  const bool is_method = function.role == Role::method;
  if (is_method != (call.actor != 0 && held_by(holder, call.actor).is_actor) ||
      (function.role == Role::function ? options.cpus == 0 : options.ranks > 0) ||
      (is_method && (options.cpus > 0 || options.cpu_share > 0 || !options.resources.empty())) ||
      (options.ranks > 0 && function.signature.yields()) ||
      (options.cache && (function.role != Role::function || function.signature.yields()))) {
    throw BadMessage("it made a call that doesn't suit its function");
  }
  TaskRequest request{{}, &function, {}, options, {}, std::make_shared<Outcome>()};
  for (const ChildCall::Input& input : call.inputs) {
    const Kin::Held& held = held_by(holder, input.number);
    if (held.is_actor != (input.as == wire::References::Found::As::actor)) {
      throw BadMessage("it passed an actor as a value, or a value as an actor");
    }
    request.add_input(held.slot, input.as, held.task);
  }
  if (is_method) {
    request.actor = held_by(holder, call.actor).task;
    request.actor_slot = held_by(holder, call.actor).slot;
  }
  const Turn turn = caller.turn();
  request.options.priority = options.priority.value_or(turn.priority);
  request.parent = caller.is_rank() ? caller.request.parent : caller.request.id;
  request.root = turn.root;
  request.depth = turn.depth + 1;
  request.is_internal = true;
  return request;
}

void submit_child(Tables& tables, Task& holder, wire::Request& asked) {
  FamilyTable& families = tables.tasks.families();
  Task& caller = caller_of(tables, holder, asked);
  const PinnedFunction* function = nullptr;
  require_arrived(asked.details);
  const ChildCall call = ChildCall::decode(asked.details);
  try {
    require_arrived(asked.value);
    function = &function_for(tables, caller, call);
  } catch (const Error& error) {
    families.hold(holder, asked.number, {failed_slot(error)});
    return reply_failure(tables, holder, asked.number, {error.kind(), error.what()});
  }
  if (call.actor != 0 && !held_by(holder, call.actor).is_actor &&
      held_by(holder, call.actor).slot->cause) {
    // Its constructor was refused above.
    const ResultSlot refused = held_by(holder, call.actor).slot;
    families.hold(holder, asked.number, {refused});
    return reply_failure(tables, holder, asked.number, *refused->cause);
  }
  TaskRequest request = request_for(holder, caller, *function, call);
  request.id = tables.effects.next_task_id();
  request.arguments = std::move(asked.value);
  request.submitted_at = tables.now;
  const bool is_actor = function->role == Role::constructor;
  if (is_actor) {
    tables.actors.add_handle(request.id, false);
  }
  families.hold(holder, asked.number, {request.slot, request.id, is_actor});
  const auto child = tables.tasks.add(std::move(request), call.variant);
  Kin& kin = child->make_kin();
  kin.reader = is_actor ? wire::Attempt() : holder.current();
  kin.number = asked.number;
  kin.live_ancestors = caller.make_kin().live_ancestors + 1;
  kin.callee_log = caller.callee_log();
  if (kin.callee_log) {
    const ResultKeys* keys = tables.workers.functions().result_keys(*function);
    kin.callee_log->functions.emplace(
        call.name, keys != nullptr && !keys->code.empty() ? keys->witness("") : 0);
  }
  families.adopt(caller, *child);
  if (!is_actor && call.options.retries == 0) {
    forbid_retries(tables, caller);
  }
  admit(tables, child);
}

void put_value(Tables& tables, Task& holder, wire::Request& request) {
  auto slot = std::make_shared<Outcome>();
  try {
    require_arrived(request.value);
  } catch (const Error& error) {
    return tables.tasks.families().hold(holder, request.number, {failed_slot(error)});
  }
  if (request.value.size() <= bounds::max_inlined_put_bytes) {
    slot->phase = Outcome::Phase::small;
    slot->small_value = std::move(request.value);
  } else if (request.details.empty()) {
    const auto unique = static_cast<std::uint64_t>(tables.effects.next_task_id());
    tables.objects.put(*slot, {tables.identity, unique}, std::move(request.value));
  } else {
    const auto [high, low] =
        wire::decode_value(request.details).as<std::pair<std::uint64_t, std::uint64_t>>();
    tables.objects.put(*slot, {high, low}, std::move(request.value));
  }
  tables.tasks.families().hold(holder, request.number, {slot});
}

void adopt_handle(Tables& tables, Task& holder, const wire::Request& request) {
  const std::vector<Handle>& handles = caller_of(tables, holder, request).request.handles;
  const auto position = wire::decode_value(request.details).as<std::size_t>();
  if (position >= handles.size()) {
    throw BadMessage("it took a handle that it was not given");
  }
  const Handle& handle = handles[position];
  tables.tasks.families().hold(holder, request.number,
                               {handle.slot, handle.actor, handle.actor != wire::TaskId{}});
}

void fetch_value(Tables& tables, Task& holder, const wire::Request& request) {
  const ResultSlot slot =
      held_by(holder, wire::decode_value(request.details).as<std::uint64_t>()).slot;
  if (slot->phase == Outcome::Phase::pending) {
    throw BadMessage("it asked for a value that is not made yet");
  }
  if (slot->cause) {
    reply_failure(tables, holder, request.number, *slot->cause);
  } else if (slot->phase == Outcome::Phase::small) {
    reply(tables, holder, {wire::Reply::Kind::answer, request.number, {}, slot->small_value});
  } else {
    holder.kin->requests.fetches.emplace(request.number, slot);
    serve_fetches(tables, holder);
  }
}

/// The answer is a catalog of the one function, and whether it is of the asking task's own build.
void look_up(Tables& tables, Task& holder, const wire::Request& request) {
  const auto name = wire::decode_value(request.details).as<std::string>();
  FunctionDirectory& functions = tables.workers.functions();
  const ReadyQueue::Route* route = holder.queue->route_to(*holder.worker);
  const FunctionDirectory::Offer* offer = route != nullptr && route->build->contains(name)
                                              ? &route->build->find(name)->second
                                              : nullptr;
  const bool is_own = offer != nullptr;
  try {
    if (offer == nullptr) {
      const PinnedFunction& pinned = functions.pin(name);
      offer = functions.find_offer(name, pinned.fingerprint, pinned.build);
    }
    if (offer == nullptr) {
      throw Unreachable("no connected worker has " + name);
    }
  } catch (const Error& error) {
    // The task may go on without it, and would do otherwise once it exists.
    if (const std::shared_ptr<CalleeLog> log = holder.callee_log()) {
      log->functions.emplace(name, 0);
    }
    return reply_failure(tables, holder, request.number, {error.kind(), error.what()});
  }
  CatalogEntry entry = offer->entry;
  entry.sources = nullptr;
  const os::Buffer catalog = encode_catalog({entry}).contiguous();
  const Value answer = List{Bytes(catalog.bytes().begin(), catalog.bytes().end()), is_own};
  reply(tables, holder,
        {wire::Reply::Kind::answer, request.number, {}, wire::encode_value(answer).copy()});
}

void act_on_child(Tables& tables, Task& holder, const wire::Request& request) {
  // A child that has ended may have been dropped already.
  const auto held = holder.kin->requests.held.find(request.number);
  const std::optional<TaskRef> child =
      held != holder.kin->requests.held.end() ? tables.tasks.find(held->second.task) : std::nullopt;
  if (!child || (*child)->recomputes()) {
    return;
  }
  if (request.kind == RequestKind::cancel) {
    give_up(tables, *child, ErrorKind::cancelled, (*child)->name() + " was cancelled");
  } else if ((*child)->worker != nullptr) {
    tables.effects.send((*child)->worker->id, wire::Taken{(*child)->current()});
  }
}

void serve_request(Tables& tables, Task& holder, wire::Request& request) {
  switch (request.kind) {
    case RequestKind::submit:
      return submit_child(tables, holder, request);
    case RequestKind::put:
      return put_value(tables, holder, request);
    case RequestKind::adopt:
      return adopt_handle(tables, holder, request);
    case RequestKind::fetch:
      return fetch_value(tables, holder, request);
    case RequestKind::cancel:
    case RequestKind::taken:
      return act_on_child(tables, holder, request);
    case RequestKind::drop:
      for (const auto number :
           wire::decode_value(request.details).as<std::vector<std::uint64_t>>()) {
        tables.tasks.families().drop(holder, number);
      }
      return;
    case RequestKind::forward:
      if (holder.role() != Role::function || holder.is_rank() ||
          held_by(holder, request.number).is_actor) {
        throw BadMessage("it returned a future that it must wait for");
      }
      holder.kin->requests.forward = held_by(holder, request.number).slot;
      return;
    case RequestKind::look_up:
      return look_up(tables, holder, request);
    case RequestKind::count_cpus:
      return reply(tables, holder,
                   {wire::Reply::Kind::answer,
                    request.number,
                    {},
                    wire::encode_value(tables.workers.total_cpus())});
    case RequestKind::want:
      return tables.dependencies.want(*held_by(holder, request.number).slot,
                                      CacheNote::Want::by_task);
    case RequestKind::waiting:
      // A reply that is on its way may wake it. If not, it says so again.
      if (request.number == holder.kin->requests.replies) {
        tables.tasks.set_waiting(holder, true);
      }
  }
}

}  // namespace

void on_answer(Tables& tables, TaskRef holder, wire::Request&& request) {
  holder->make_kin();
  if (holder->phase == Task::Phase::sent) {
    tables.workers.set_phase(*holder, Task::Phase::running);
  }
  try {
    if (!holder->settled || request.kind == RequestKind::waiting) {
      serve_request(tables, *holder, request);
    }
  } catch (const Error& error) {
    give_up(tables, holder, error.kind(),
            fmt::format("{} was stopped for a bad request: {}", holder->name(), error.what()));
  }
}

void serve_fetches(Tables& tables, Task& holder) {
  // A worker that drains takes in no more objects.
  const Worker* to = holder.worker->group != nullptr ? holder.worker : nullptr;
  std::erase_if(holder.kin->requests.fetches, [&](const auto& fetch) {
    const wire::ObjectName name = fetch.second->name;
    const Objects::Status status = tables.dependencies.bring_one(holder, name, to, tables.now);
    if (status.failure) {
      reply_failure(tables, holder, fetch.first, *status.failure);
    } else if (status.ready) {
      tables.objects.mark_read(name);
      reply(tables, holder,
            {wire::Reply::Kind::answer,
             fetch.first,
             {},
             to != nullptr ? wire::Payload() : tables.objects.value_of(name),
             to != nullptr ? name : wire::ObjectName()});
    }
    return status.failure || status.ready;
  });
}

}  // namespace callsign::driver::schedule
