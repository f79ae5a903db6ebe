#include "link/replies.hpp"

#include "link/records.hpp"

#include <array>
#include <cstring>
#include <system_error>

namespace callsign::worker {
namespace {

struct ReplyHeader {
  std::uint64_t kind;
  std::uint64_t number;
  std::array<std::uint64_t, 2> sizes;
};

wire::Payload in_segment_or_empty(const wire::Payload& payload) {
  try {
    return payload.is_large() ? payload.in_segment() : payload;
  } catch (const std::system_error&) {
    return {};
  }
}

}  // namespace

bool send_reply(int socket, const wire::Reply& reply) {
  const std::array payloads{in_segment_or_empty(reply.details), in_segment_or_empty(reply.value)};
  const ReplyHeader header{static_cast<std::uint64_t>(reply.kind),
                           reply.number,
                           {payloads[0].size(), payloads[1].size()}};
  std::vector<std::byte> packet(sizeof header + bytes_in_ring(header.sizes[0]) +
                                bytes_in_ring(header.sizes[1]));
  std::memcpy(packet.data(), &header, sizeof header);
  std::byte* next = packet.data() + sizeof header;
  std::vector<int> segments;
  for (const wire::Payload& payload : payloads) {
    payload.is_large() ? segments.push_back(payload.segment()) : payload.copy_to(next);
    next += bytes_in_ring(payload.size());
  }
  // An executor that has gone needs no reply.
  return os::send_with_descriptors(socket, packet, segments) > 0 || errno == EPIPE ||
         errno == ECONNRESET;
}

std::optional<wire::Reply> receive_reply(int socket) {
  thread_local std::vector<std::byte> packet(sizeof(ReplyHeader) + 2 * bounds::max_inline_bytes);
  std::deque<os::Descriptor> segments;
  if (os::receive_with_descriptors(socket, packet, segments) <= 0) {
    return std::nullopt;
  }
  ReplyHeader header{};
  std::memcpy(&header, packet.data(), sizeof header);
  const std::byte* next = packet.data() + sizeof header;
  const auto take = [&](std::uint64_t size) {
    if (size <= bounds::max_inline_bytes) {
      return wire::Payload(
          os::Buffer::copy_of({std::exchange(next, next + bytes_in_ring(size)), size}));
    }
    if (segments.empty()) {
      return wire::Payload();
    }
    const os::Descriptor segment = std::move(segments.front());
    segments.pop_front();
    return wire::Payload(os::map_copy_on_write(segment.get()).slice(0, size));
  };
  return wire::Reply{static_cast<wire::Reply::Kind>(header.kind), header.number,
                     take(header.sizes[0]), take(header.sizes[1])};
}

}  // namespace callsign::worker
