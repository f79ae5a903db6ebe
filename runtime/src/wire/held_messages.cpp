#include "wire/held_messages.hpp"

#include <algorithm>

namespace callsign::wire {
namespace {

/// With more than this many held, a message waits without being compared to them all.
constexpr std::size_t most_overtaken = 64;
constexpr std::size_t most_held = std::size_t{1} << 20U;

template <class... Kinds>
bool is_one_of(const Message& message) {
  return (std::holds_alternative<Kinds>(message) || ...);
}

/// Each of these returns a default if the message has none.
TaskId task_of(const Message& message) {
  return std::visit(
      [](const auto& fields) {
        if constexpr (requires { fields.attempt.task; }) {
          return fields.attempt.task;
        }
        return TaskId{};
      },
      message);
}

ObjectName object_of(const Message& message) {
  return std::visit(
      [](const auto& fields) {
        if constexpr (requires { fields.name.low; }) {
          return fields.name;
        }
        return ObjectName();
      },
      message);
}

/// Whether the receiver may act on `later` first. Where order might matter, it is kept.
bool may_overtake(const Message& later, const Message& earlier) {
  if (is_one_of<Goodbye, Shutdown, Reload, Object>(later)) {
    return false;
  }
  if (is_one_of<Object, Hold, Holding, Fetch, Release>(earlier)) {
    return object_of(later) != object_of(earlier);
  }
  if (const auto* call = std::get_if<Call>(&earlier)) {
    // An actor's calls keep their order, and a gang's steps theirs.
    return call->actor == TaskId{} && !call->rank && task_of(later) != call->attempt.task &&
           std::ranges::count(call->stored, object_of(later)) == 0;
  }
  return is_one_of<Cancel, Recall, Suspend>(earlier) && task_of(later) != task_of(earlier);
}

}  // namespace

bool fill_next_payload(Message& message, std::vector<std::uint64_t>& sizes, const Payload& whole) {
  const auto size = std::ranges::find_if(sizes, std::identity());
  std::ptrdiff_t position = 0;
  for_each_payload(message, [&](Payload& payload) {
    if (position++ == size - sizes.begin()) {
      payload = whole;
    }
  });
  *size = 0;
  return std::ranges::all_of(sizes, std::logical_not());
}

void HeldMessages::add(Message&& message, std::vector<std::uint64_t> sizes,
                       std::vector<Message>& ready) {
  const auto is_overtaken = [&](const Held& held) { return may_overtake(message, held.message); };
  if (sizes.empty() && held_.size() <= most_overtaken && std::ranges::all_of(held_, is_overtaken)) {
    ready.push_back(std::move(message));
    return;
  }
  held_.push_back({std::move(message), std::move(sizes)});
  release(ready);
}

void HeldMessages::add(Payload payload, std::uint64_t size, std::vector<Message>& ready) {
  payloads_.emplace_back(std::move(payload), size);
  release(ready);
}

void HeldMessages::release(std::vector<Message>& ready) {
  if (held_.size() + payloads_.size() > most_held) {
    throw BadMessage("messages and their payloads are too far apart");
  }
  for (; !held_.empty(); held_.pop_front()) {
    Held& first = held_.front();
    for (bool is_whole = first.sizes.empty(); !is_whole; payloads_.pop_front()) {
      if (payloads_.empty()) {
        return;
      }
      if (payloads_.front().second != *std::ranges::find_if(first.sizes, std::identity())) {
        throw BadMessage("a payload is not of the size that was announced");
      }
      is_whole = fill_next_payload(first.message, first.sizes, payloads_.front().first);
    }
    ready.push_back(std::move(first.message));
  }
}

}  // namespace callsign::wire
