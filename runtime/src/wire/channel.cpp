#include "wire/channel.hpp"

#include "text/wording.hpp"
#include "wire/frame_codec.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace callsign::wire {
namespace {

/// Small enough that the peer starts on one batch while the next is encoded.
constexpr std::size_t batch_bytes = 64 * kibibyte;

/// A descriptor counts as a chunk of this size, since the kernel limits descriptors in flight.
constexpr std::size_t segment_cost = 256 * kibibyte;
/// A process can have only so many mappings, so smaller payloads are copied out of their segments.
constexpr std::size_t least_mapped_bytes = mebibyte;

/// The fixed part bounds the number of frames in flight, which is what ZeroMQ's queues count.
std::uint64_t cost_of(std::size_t frame_bytes, std::size_t chunk_bytes) {
  return frame_bytes + chunk_bytes + kibibyte;
}

std::shared_ptr<std::byte> memory_if_available(std::size_t size) {
  try {
    return os::map_anonymous(size);
  } catch (const std::system_error&) {
    return nullptr;
  }
}

}  // namespace

void Channel::send(Message&& message) {
  unsent_bytes_ += encoded_bytes(message);
  for_each_payload(message, [&](const Payload& payload) {
    unsent_bytes_ += payload.is_large() ? payload.size() : 0;
    payload_bytes_sent_ += payload.size();
  });
  waiting_.push_back(std::move(message));
}

void Channel::flush(const Sink& sink) {
  while (unsent_bytes_ > 0 && sent_cost_ - acknowledged_cost_ < bounds::window_bytes) {
    if (!segments_.empty()) {
      emit_segment();
    } else if (pieces_.empty()) {
      emit_batch(sink);
    } else {
      emit_chunk(sink);
    }
  }
  if (received_cost_ - reported_cost_ >= bounds::chunk_bytes) {
    emit({}, {}, sink);
  }
}

Duration Channel::tick(const Sink& sink) {
  since_sent_ += bounds::tick;
  if (since_sent_ >= bounds::heartbeat) {
    waiting_.shrink_to_fit();
    emit({}, {}, sink);
  }
  return since_heard_ += bounds::tick;
}

void Channel::close(const Goodbye& goodbye, const Sink& sink) {
  waiting_.clear();
  emitted_ = 0;
  pieces_.clear();
  segments_.clear();
  unsent_bytes_ = 0;
  const Message message = goodbye;
  emit({&message, 1}, {}, sink);
}

void Channel::emit(std::span<const Message> messages, const os::Buffer& chunk, const Sink& sink) {
  const os::Buffer frame = encode_frame(received_cost_, messages);
  reported_cost_ = received_cost_;
  since_sent_ = {};
  if (!messages.empty() || chunk.size > 0) {
    sent_cost_ += cost_of(frame.size, chunk.size);
  }
  sink(frame, chunk);
}

void Channel::emit_batch(const Sink& sink) {
  std::size_t bytes = 0;
  const auto first = waiting_.begin() + static_cast<std::ptrdiff_t>(emitted_);
  auto end = first;
  while (end != waiting_.end() && bytes < batch_bytes && pieces_.empty() && segments_.empty()) {
    const Message& message = *end++;
    bytes += encoded_bytes(message);
    for_each_payload(message, [&](const Payload& payload) {
      if (!payload.is_large()) {
        return;
      }
      if (segment_sink_) {
        segments_.push_back(payload);
        return;
      }
      for (std::size_t position = 0; position < payload.piece_count(); ++position) {
        if (payload.piece(position).size > 0) {
          pieces_.push_back(payload.piece(position));
        }
      }
      pieces_.emplace_back();
    });
  }
  unsent_bytes_ -= bytes;
  emit({first, end}, {}, sink);
  emitted_ += static_cast<std::size_t>(end - first);
  if (2 * emitted_ >= waiting_.size()) {
    waiting_.erase(waiting_.begin(), end);
    emitted_ = 0;
  } else {
    std::fill(first, end, Draining());  // Frees the payloads of the sent messages.
  }
}

void Channel::emit_segment() {
  const Payload payload = segments_.front().in_segment();
  segments_.pop_front();
  unsent_bytes_ -= payload.size();
  emit({}, {}, [&](const os::Buffer& frame, const os::Buffer& /*chunk*/) {
    sent_cost_ += cost_of(frame.size, segment_cost);
    segment_sink_(frame, payload);
  });
}

void Channel::emit_chunk(const Sink& sink) {
  // Send a long piece without copying it. Gather short pieces, to use fewer frames.
  std::vector<os::Buffer> gathered;
  std::size_t bytes = 0;
  do {
    os::Buffer& piece = pieces_.front();
    const std::size_t taken = std::min(piece.size, bounds::chunk_bytes);
    gathered.push_back(piece.slice(0, taken));
    bytes += taken;
    piece = piece.slice(taken, piece.size - taken);
    if (piece.size == 0) {
      pieces_.pop_front();
    }
  } while (pieces_.front().size > 0 && bytes + pieces_.front().size <= batch_bytes);
  if (pieces_.front().size == 0) {
    pieces_.pop_front();
  }
  unsent_bytes_ -= bytes;
  emit({}, gathered.size() == 1 ? gathered.front() : Payload({}, std::move(gathered)).contiguous(),
       sink);
}

std::vector<Message> Channel::receive(std::span<const std::byte> frame,
                                      std::span<const std::byte> chunk, os::Descriptor segment) {
  since_heard_ = {};
  Frame decoded = decode_frame(frame);
  std::vector<Message>& messages = decoded.messages;
  if (!messages.empty() && std::holds_alternative<Goodbye>(messages.front())) {
    messages.resize(1);
    return std::move(messages);
  }
  if (decoded.acknowledged < acknowledged_cost_ || decoded.acknowledged > sent_cost_) {
    throw BadMessage("a frame acknowledges what was never sent");
  }
  acknowledged_cost_ = decoded.acknowledged;
  const bool has_part = !chunk.empty() || segment;
  if (messages.empty() && !has_part) {
    return {};
  }
  received_cost_ += cost_of(frame.size(), segment ? segment_cost : chunk.size());
  if (arrival_ ? !messages.empty() : has_part) {
    throw BadMessage("a frame is out of order with the chunks of a payload");
  }
  if (arrival_) {
    segment ? store(std::move(segment)) : store(chunk);
    if (std::ranges::all_of(arrival_->sizes, std::logical_not())) {
      messages.push_back(std::move(arrival_->message));
      arrival_.reset();
    }
  } else if (!decoded.chunked.empty()) {
    const std::uint64_t largest = *std::ranges::max_element(decoded.chunked);
    if (storage_ == Storage::segments && largest > max_payload_bytes_) {
      throw LimitExceeded(fmt::format("a payload of {} is over the receiver's limit of {}",
                                      describe_bytes(largest), describe_bytes(max_payload_bytes_)));
    }
    arrival_ = Arrival{std::move(messages.back()), std::move(decoded.chunked)};
    messages.pop_back();
  }
  for (const Message& message : messages) {
    for_each_payload(message,
                     [&](const Payload& payload) { payload_bytes_received_ += payload.size(); });
  }
  return std::move(messages);
}

std::vector<std::uint64_t>::iterator Channel::awaited_size() {
  return std::ranges::find_if(arrival_->sizes, std::identity());
}

void Channel::store(os::Descriptor segment) {
  const std::uint64_t size = *awaited_size();
  if (os::file_size(segment.get()) < size) {
    throw BadMessage("a segment is shorter than its payload");
  }
  if (storage_ == Storage::segments) {
    return arrived(Payload::of_segment(std::move(segment), size));
  }
  const Payload mapped(os::map_copy_on_write(segment.get()).slice(0, size));
  arrived(size < least_mapped_bytes ? Payload(os::Buffer::copy_of(mapped.piece(0).bytes()))
                                    : mapped);
}

void Channel::store(std::span<const std::byte> chunk) {
  Arrival& arrival = *arrival_;
  const auto size = awaited_size();
  if (chunk.size() > *size - arrival.filled) {
    throw BadMessage("a chunk runs past the end of its payload");
  }
  if (pool_ && arrival.filled == 0 && size == arrival.sizes.begin() &&
      std::holds_alternative<Call>(arrival.message)) {
    arrival.blank = pool_->take_blank(*size);
  }
  if (arrival.blank) {
    arrival.blank->write(arrival.filled, chunk);
  } else if (storage_ == Storage::segments) {
    if (arrival.filled == 0) {
      arrival.segment = os::make_segment("callsign-payload");
    }
    os::write_all(arrival.segment.get(), os::as_text(chunk));
  } else {
    if (arrival.filled == 0) {
      arrival.memory = *size <= max_payload_bytes_ ? memory_if_available(*size) : nullptr;
    }
    if (arrival.memory) {
      std::copy(chunk.begin(), chunk.end(), arrival.memory.get() + arrival.filled);
    }
  }
  arrival.filled += chunk.size();
  if (arrival.filled < *size) {
    return;
  }
  if (arrival.blank) {
    return arrived(std::exchange(arrival.blank, std::nullopt)->payload);
  }
  if (arrival.segment) {
    os::seal(arrival.segment.get());
  }
  const std::size_t kept = arrival.memory ? *size : 0;
  arrived(arrival.segment ? Payload::of_segment(std::move(arrival.segment))
                          : Payload({std::move(arrival.memory), kept}));
}

void Channel::arrived(const Payload& whole) {
  Arrival& arrival = *arrival_;
  const auto size = awaited_size();
  std::ptrdiff_t position = 0;
  for_each_payload(arrival.message, [&](Payload& payload) {
    if (position++ == size - arrival.sizes.begin()) {
      payload = whole;
    }
  });
  *size = 0;
  arrival.filled = 0;
}

}  // namespace callsign::wire
