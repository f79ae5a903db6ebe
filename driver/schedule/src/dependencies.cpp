#include "dependencies.hpp"

#include "modules/nested_calls.hpp"

#include <fmt/core.h>

namespace callsign::driver::schedule {

void Dependencies::add(Task& task) {
  for (const ResultSlot& input : task.request.inputs) {
    if (input->phase == Outcome::Phase::pending) {
      ++task.extras->unresolved;
      input->dependents.push_front(task.request.id);
      want(*input, CacheNote::Want::by_task);
    }
  }
  woken_.push_back(task.request.id);
}

void Dependencies::want(Outcome& outcome, CacheNote::Want want) {
  if (CacheNote* note = outcome.note.get(); note != nullptr && note->want < want) {
    note->want = want;
    if (const auto maker = tasks_.find(note->maker); maker && (*maker)->is_dormant()) {
      woken_.push_back(note->maker);
    }
  }
}

void Dependencies::wake_cached_calls(Outcome& outcome) {
  if (outcome.note) {
    const std::vector<wire::TaskId> waiters = std::exchange(outcome.note->waiters, {});
    woken_.insert(woken_.end(), waiters.begin(), waiters.end());
  }
}

void Dependencies::wake_dependents(Outcome& outcome) {
  wake_cached_calls(outcome);
  outcome.dependents.reverse();
  for (const wire::TaskId id : std::exchange(outcome.dependents, {})) {
    if (const auto task = tasks_.find(id);
        task && (--(*task)->extras->unresolved == 0 || outcome.cause)) {
      woken_.push_back(id);
    }
  }
}

bool Dependencies::wake_for_changed_object() {
  const std::optional<Objects::Change> change = objects_.next_change();
  if (const auto waiting = change ? waiters_.extract(*change) : decltype(waiters_)::node_type()) {
    woken_.insert(woken_.end(), waiting.mapped().begin(), waiting.mapped().end());
  }
  return change.has_value();
}

std::optional<wire::TaskId> Dependencies::take_woken() {
  if (woken_.empty()) {
    return std::nullopt;
  }
  const wire::TaskId id = woken_.front();
  woken_.pop_front();
  return id;
}

Dependencies::Status Dependencies::gather(Task& task) {
  const std::vector<ResultSlot>& inputs = task.request.inputs;
  if (inputs.empty() || !task.extras->inputs.empty()) {
    return {.is_ready = true};
  }
  for (const ResultSlot& input : inputs) {
    if (const std::shared_ptr<const Cause> cause = input->cause) {
      return {.error = Cause{cause->kind, fmt::format("{} did not run, since an input failed: {}",
                                                      task.name(), cause->message)},
              .first_cause = cause};
    }
  }
  TaskExtras& extras = *task.extras;
  if (extras.unresolved > 0) {
    return {};
  }
  List small;
  const std::vector<Handle>& handles = task.request.handles;
  std::size_t next_handle = 0;
  for (const ResultSlot& input : inputs) {
    const bool is_handle =
        next_handle < handles.size() && handles[next_handle].input == small.size();
    const bool is_stored = input->name && !is_handle;
    const os::Buffer value =
        (is_handle ? wire::encode_value(Tagged(handle_tag, next_handle++)) : input->small_value)
            .contiguous();
    small.push_back(is_stored ? Value() : Bytes(value.bytes().begin(), value.bytes().end()));
    if (is_stored) {
      extras.stored.push_back(input->name);
    }
  }
  if (extras.stored.size() > bounds::max_stored_inputs) {
    return {.error = Cause{
                ErrorKind::limit_exceeded,
                fmt::format("{} has {} large inputs, and the limit is {}; combine them in stages",
                            task.name(), extras.stored.size(), bounds::max_stored_inputs)}};
  }
  extras.inputs = wire::encode_value(std::move(small));
  return {.is_ready = true};
}

Dependencies::Status Dependencies::bring(const Task& task, const Worker* to, Time now) {
  std::optional<wire::ObjectName> awaited;
  bool all_exist = true;
  for (const wire::ObjectName name : task.stored()) {
    Objects::Status status = objects_.ensure(name);
    if (!status.ready && std::exchange(all_exist, false)) {
      awaited = name;
    }
    status = status.ready && to != nullptr ? objects_.bring(name, to->id, now) : status;
    if (const std::optional<Cause>& cause = status.failure) {
      return {.error = Cause{cause->kind,
                             fmt::format("{} did not run: {}", task.name(), cause->message)},
              .first_cause = std::make_shared<const Cause>(*cause)};
    }
    // They arrive in order, so waiting for the last saves looking at them all for each.
    awaited = all_exist && !status.ready ? name : awaited;
  }
  if (awaited) {
    waiters_[{*awaited, all_exist && to != nullptr ? std::optional(to->id) : std::nullopt}].insert(
        task.request.id);
  }
  return {.is_ready = !awaited, .is_input_lost = !all_exist};
}

Objects::Status Dependencies::bring_one(const Task& task, wire::ObjectName name, const Worker* to,
                                        Time now) {
  Objects::Status status = to != nullptr ? objects_.ensure(name) : objects_.bring_home(name);
  const bool is_moved = status.ready && to != nullptr;
  status = is_moved ? objects_.bring(name, to->id, now) : status;
  if (!status.ready && !status.failure) {
    waiters_[{name, is_moved ? std::optional(to->id) : std::nullopt}].insert(task.request.id);
  }
  return status;
}

}  // namespace callsign::driver::schedule
