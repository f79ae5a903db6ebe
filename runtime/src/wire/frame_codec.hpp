// Frames to and from bytes, as schemas/protocol.capnp lays them out.
#pragma once

#include "wire/messages.hpp"

#include <span>
#include <vector>

namespace callsign::wire {

struct Frame {
  std::uint64_t acknowledged = 0;
  std::vector<Message> messages;
  /// For the payloads of the last message, in order: the size if it follows in chunks, else 0.
  /// Those at the end that it doesn't have may be left out.
  std::vector<std::uint64_t> chunked;
};

/// An upper bound on what a message adds to a frame.
std::size_t encoded_bytes(const Message& message);

/// Large payloads are announced, not included. Only the last message may have any.
os::Buffer encode_frame(std::uint64_t acknowledged, std::span<const Message> messages);

/// Throws BadMessage.
Frame decode_frame(std::span<const std::byte> bytes);

}  // namespace callsign::wire
