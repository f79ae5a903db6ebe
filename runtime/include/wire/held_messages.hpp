#pragma once

#include "wire/messages.hpp"

#include <deque>

namespace callsign::wire {

/// Received messages that wait for payloads from the bulk connection, and those that must not
/// overtake them. Both `add`s append whatever can be delivered to `ready`, and throw BadMessage.
class HeldMessages {
 public:
  /// `sizes` is as Frame::chunked, or empty if the message is whole.
  void add(Message&& message, std::vector<std::uint64_t> sizes, std::vector<Message>& ready);
  /// Payloads come in the order of their messages, but may come before them. One that was skipped
  /// is empty, whatever its `size`.
  void add(Payload payload, std::uint64_t size, std::vector<Message>& ready);

  /// If not, a payload is awaited.
  bool empty() const { return held_.empty(); }

 private:
  struct Held {
    Message message;
    std::vector<std::uint64_t> sizes;
  };

  void release(std::vector<Message>& ready);

  std::deque<Held> held_;
  std::deque<std::pair<Payload, std::uint64_t>> payloads_;
};

/// Puts a payload in the place of the first of `sizes` that is not 0, and makes that 0. Returns
/// whether the message is now whole.
bool fill_next_payload(Message& message, std::vector<std::uint64_t>& sizes, const Payload& whole);

}  // namespace callsign::wire
