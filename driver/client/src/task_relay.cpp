#include "task_relay.hpp"

#include "schedule/child_messages.hpp"

namespace callsign::driver {
namespace {

using RequestKind = wire::Request::Kind;

std::uint64_t number_of(const FutureState& future) {
  return static_cast<std::uint64_t>(future.task());
}

FutureState::Settled outcome_in(wire::Reply& reply, FutureState& future) {
  using Kind = wire::Reply::Kind;
  try {
    if (reply.kind == Kind::failure) {
      future.cause = std::make_shared<const Cause>(decode_cause(reply.details));
      return FutureState::Failure{future.cause->kind, future.cause->message};
    }
    if (reply.kind != Kind::stored && reply.value.empty()) {
      throw LimitExceeded("a value for a task is more than its worker's memory can hold");
    }
    if (reply.kind == Kind::answer) {
      return FutureState::Success{std::move(reply.value), {}, 0, nullptr};
    }
    ChildRun ran = ChildRun::decode(reply.details);
    return FutureState::Success{std::move(reply.value), ran.run, ran.attempt,
                                std::make_shared<const std::string>(std::move(ran.worker)),
                                reply.kind == Kind::stored};
  } catch (const Error& error) {
    return FutureState::Failure{error.kind(), error.what()};
  }
}

}  // namespace

std::shared_ptr<TaskRelay> TaskRelay::open(std::shared_ptr<RelayChannel> channel) {
  auto relay = std::make_shared<TaskRelay>(std::move(channel));
  const std::lock_guard lock(relay->mutex_);
  relay->seen_ = relay->channel_->set_reader(relay);
  return relay;
}

const PinnedFunction* TaskRelay::pinned(std::string_view name) {
  const std::lock_guard lock(mutex_);
  const auto found = pins_.find(name);
  return found != pins_.end() ? found->second : channel_->find(name);
}

const PinnedFunction& TaskRelay::pin(std::string_view name) {
  if (const PinnedFunction* function = pinned(name)) {
    return *function;
  }
  const auto [catalog, is_own_build] = ask(RequestKind::look_up, name).as<std::pair<Bytes, bool>>();
  const PinnedFunction& function = channel_->keep(
      decode_catalog(wire::Payload(os::Buffer::copy_of(catalog))).at(0), is_own_build);
  const std::lock_guard lock(mutex_);
  return *pins_.emplace(name, &function).first->second;
}

std::uint64_t TaskRelay::count_cpus() {
  return ask(RequestKind::count_cpus, {}).as<std::uint64_t>();
}

Value TaskRelay::ask(RequestKind question, const Value& details) {
  const std::shared_ptr<FutureState> answer = make_future();
  {
    const std::lock_guard lock(mutex_);
    require_open();
    send({question, number_of(*answer), wire::encode_value(details)});
    pending_.emplace(number_of(*answer), Pending{answer, call_});
  }
  return answer->value();
}

TaskRelay::Futures TaskRelay::unfinished() {
  const std::lock_guard lock(mutex_);
  Futures futures;
  for (const auto& [number, pending] : pending_) {
    if (pending.future->function() != nullptr) {
      futures.push_back(pending.future);
    }
  }
  return futures;
}

void TaskRelay::finish_work() {
  for (const std::shared_ptr<FutureState>& future : unfinished()) {
    future->function()->signature.yields() ? future->cancel() : future->wait(std::nullopt);
  }
}

void TaskRelay::cancel_all() {
  std::ranges::for_each(unfinished(), std::mem_fn(&FutureState::cancel));
}

std::shared_ptr<FutureState> TaskRelay::adopt(std::uint64_t position) {
  std::shared_ptr<FutureState> future = make_future();
  future->settle(FutureState::Success{{}, {}, 0, nullptr, true});
  const std::lock_guard lock(mutex_);
  send({RequestKind::adopt, number_of(*future), wire::encode_value(position)});
  drop_with(*future, true);
  return future;
}

void TaskRelay::forward(const FutureState& future) {
  const std::lock_guard lock(mutex_);
  send({RequestKind::forward, number_of(future)});
}

void TaskRelay::end_call() {
  const std::lock_guard lock(mutex_);
  ++call_;
  send_drops();
}

void TaskRelay::close() {
  std::unique_lock lock(mutex_);
  is_closed_ = true;
  awaited_.clear();
  const auto left = std::exchange(pending_, {});
  lock.unlock();
  for (const auto& [number, pending] : left) {
    pending.future->settle(
        FutureState::Failure{ErrorKind::cancelled, "the task that made this call has ended"});
  }
}

std::shared_ptr<FutureState> TaskRelay::make_future() {
  return std::make_shared<FutureState>(shared_from_this(), wire::TaskId{channel_->next_number()});
}

void TaskRelay::submit(TaskRequest&& request, wire::VariantName variant,
                       Supervision* /*supervision*/) {
  const PinnedFunction& function = *request.function;
  ChildCall call{function.signature.name,
                 function.fingerprint,
                 function.build,
                 std::move(request.options),
                 variant,
                 static_cast<std::uint64_t>(request.actor)};
  using As = wire::References::Found::As;
  auto handle = request.handles.begin();
  for (const ResultSlot& input : request.inputs) {
    const bool is_handle = handle != request.handles.end() && handle->input == call.inputs.size();
    const auto number =
        number_of(static_cast<const FutureState&>(is_handle ? *handle->slot : *input));
    call.inputs.push_back(
        {number,
         !is_handle ? As::value : ((handle++)->actor != wire::TaskId{} ? As::actor : As::ref)});
  }
  const auto future = std::static_pointer_cast<FutureState>(request.slot);
  const std::lock_guard lock(mutex_);
  require_open();
  const auto is_released = [this](const ChildCall::Input& input) {
    return released_.contains(input.number);
  };
  if (released_.contains(call.actor) || std::ranges::any_of(call.inputs, is_released)) {
    throw Cancelled(call.name + " was not called: its actor is released");
  }
  send({RequestKind::submit, number_of(*future), call.encode(), std::move(request.arguments)});
  drop_with(*future, function.role == Role::constructor);
  if (function.role != Role::constructor) {
    pending_.emplace(number_of(*future), Pending{future, call_});
  }
}

void TaskRelay::put(FutureState& future, wire::Payload value, wire::ObjectName name) {
  const std::lock_guard lock(mutex_);
  require_open();
  const bool is_large = value.is_large();
  send({RequestKind::put, number_of(future),
        name ? wire::encode_value(List{name.high, name.low}) : wire::Payload(), std::move(value)});
  drop_with(future, is_large);
}

void TaskRelay::drop_with(FutureState& future, bool is_urgent) {
  constexpr std::size_t most_dropped = 256;
  future.use = {
      nullptr, [this, &phase = future.phase, is_urgent, keep = shared_from_this(),
                number = number_of(future)](void* /*nothing*/) {
        const std::lock_guard lock(mutex_);
        released_.erase(number);
        dropped_.push_back(number);
        if (is_urgent || phase == Outcome::Phase::stored || dropped_.size() >= most_dropped) {
          send_drops();
        }
      }};
}

void TaskRelay::cancel(wire::TaskId task) {
  const std::lock_guard lock(mutex_);
  send({RequestKind::cancel, static_cast<std::uint64_t>(task)});
}

void TaskRelay::want(wire::TaskId task) {
  const std::lock_guard lock(mutex_);
  send({RequestKind::want, static_cast<std::uint64_t>(task)});
}

void TaskRelay::item_taken(wire::TaskId task) {
  const std::lock_guard lock(mutex_);
  send({RequestKind::taken, static_cast<std::uint64_t>(task)});
}

bool TaskRelay::fetch(const std::shared_ptr<State>& stored, const std::shared_ptr<State>& into) {
  const std::lock_guard lock(mutex_);
  if (!is_closed_) {
    const std::uint64_t number = channel_->next_number();
    send({RequestKind::fetch, number, wire::encode_value(number_of(*stored))});
    pending_.emplace(number, Pending{into, call_});
  }
  return !is_closed_;
}

void TaskRelay::release_actor(wire::TaskId constructor) {
  const std::lock_guard lock(mutex_);
  released_.insert(dropped_.emplace_back(static_cast<std::uint64_t>(constructor)));
  send_drops();
}

void TaskRelay::awaited(const State& future) {
  const std::lock_guard lock(mutex_);
  // The answer to a question needs no CPU, so the task lends none meanwhile.
  const bool is_question = future.function() == nullptr && future.task() != wire::TaskId{};
  if (!is_closed_ && !future.done() && !is_question) {
    awaited_.insert(&future);
    tell_if_waiting();
  }
}

void TaskRelay::take(std::vector<wire::Reply> replies, std::uint64_t seen) {
  Futures decided;
  std::unique_lock lock(mutex_);
  seen_ = seen;
  for (wire::Reply& reply : replies) {
    const auto found = pending_.find(reply.number);
    if (found == pending_.end()) {
      continue;
    }
    FutureState& future = *found->second.future;
    if (reply.kind == wire::Reply::Kind::metrics) {
      future.add_report(std::move(reply.value));
      continue;
    }
    awaited_.erase(&future);
    if (reply.kind == wire::Reply::Kind::item) {
      future.add_item(std::move(reply.value));
      continue;
    }
    // Its memory is worth freeing as soon as it is dropped.
    if (reply.kind == wire::Reply::Kind::stored || reply.value.is_large()) {
      future.phase = Outcome::Phase::stored;
    }
    if (!future.done()) {
      future.decide(outcome_in(reply, future));
    }
    decided.push_back(std::move(pending_.extract(found).mapped().future));
  }
  // The driver may be gone, or not know yet, as when the task has run out of time.
  if (!pending_.empty() && channel_->link().is_cancelled()) {
    std::erase_if(pending_, [&](const auto& entry) {
      if (entry.second.call == call_) {
        entry.second.future->decide(FutureState::Failure{
            ErrorKind::cancelled, "the task that made this call was cancelled"});
        awaited_.erase(decided.emplace_back(entry.second.future).get());
      }
      return entry.second.call == call_;
    });
  }
  tell_if_waiting();
  lock.unlock();
  std::ranges::for_each(decided, std::mem_fn(&FutureState::announce));
}

void TaskRelay::require_open() {
  if (is_closed_) {
    throw Cancelled("the task that this cluster belongs to has ended");
  }
  if (channel_->link().is_cancelled()) {
    throw Cancelled("the task has been cancelled, so it can make no more calls");
  }
}

void TaskRelay::send(const wire::Request& request) {
  if (!is_closed_) {
    channel_->link().send(request);
  }
}

void TaskRelay::send_drops() {
  if (!dropped_.empty()) {
    send({RequestKind::drop, 0, wire::encode_value(to_value(std::exchange(dropped_, {})))});
  }
}

void TaskRelay::tell_if_waiting() {
  if (!awaited_.empty() && std::exchange(told_at_, seen_) != seen_) {
    send({RequestKind::waiting, seen_});
  }
}

}  // namespace callsign::driver
