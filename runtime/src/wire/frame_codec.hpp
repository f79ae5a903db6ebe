// Frames to and from bytes, as schemas/protocol.capnp lays them out.
#pragma once

#include "wire/messages.hpp"

#include <span>
#include <vector>

namespace callsign::wire {

/// Longer texts are abridged, when they are written and when they are read.
inline constexpr std::size_t max_name_bytes = 256;
inline constexpr std::size_t max_short_text_bytes = kibibyte;

struct Frame {
  std::uint64_t acknowledged = 0;
  std::vector<Message> messages;
  /// One entry per payload of the last message: its size if it follows in chunks, and otherwise 0.
  /// Entries for absent payloads at the end may be omitted.
  std::vector<std::uint64_t> chunked;
  /// Those payloads come by the bulk connection instead.
  bool is_bulk = false;
};

/// An upper bound on what a message adds to a frame, except for Hello, Welcome and Goodbye.
std::size_t encoded_bytes(const Message& message);

/// Large payloads are announced, not included. Only the last message may have any.
os::Buffer encode_frame(std::uint64_t acknowledged, std::span<const Message> messages,
                        bool is_bulk = false);

/// Throws BadMessage.
Frame decode_frame(std::span<const std::byte> bytes);

}  // namespace callsign::wire
