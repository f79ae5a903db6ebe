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

[[noreturn]] void throw_cut() { throw Unreachable("the connection closed"); }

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
    } else if (!pieces_.empty()) {
      emit_chunk(sink);
    } else if (!emit_batch(sink)) {
      break;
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

void Channel::emit(std::span<const Message> messages, const os::Buffer& chunk, const Sink& sink,
                   bool is_bulk) {
  const os::Buffer frame = encode_frame(received_cost_, messages, is_bulk);
  reported_cost_ = received_cost_;
  since_sent_ = {};
  if (!messages.empty() || chunk.size > 0) {
    sent_cost_ += cost_of(frame.size, chunk.size);
  }
  sink(frame, chunk);
}

bool Channel::can_emit(const Message& message) const {
  // An object that is still arriving can be passed on only by the bulk connection.
  if (const auto* object = std::get_if<Object>(&message);
      object != nullptr && object->value.growth() != nullptr) {
    const Growth::Filled filled = object->value.growth()->filled();
    if (filled && *filled < object->value.size() && !bulk_sink_) {
      return false;
    }
    if (!filled) {
      throw_cut();
    }
  }
  bool is_large = std::holds_alternative<Fetch>(message);
  if (awaits_bulk_) {
    for_each_payload(message,
                     [&](const Payload& payload) { is_large = is_large || payload.is_large(); });
  }
  return !awaits_bulk_ || !is_large;
}

bool Channel::queue_large_payloads(const Message& message) {
  bool has_any = false;
  for_each_payload(message, [&](const Payload& payload) {
    if (!payload.is_large()) {
      return;
    }
    has_any = true;
    if (segment_sink_) {
      segments_.push_back(payload);
    } else if (bulk_sink_) {
      const auto* object = std::get_if<Object>(&message);
      const auto* call = std::get_if<Call>(&message);
      unsent_bytes_ -= payload.size();
      (object != nullptr ? bulk_object_bytes_ : bulk_bytes_) += payload.size();
      in_bulk_.emplace_back(payload.size(), object != nullptr);
      bulk_sink_({payload, object != nullptr ? object->name : ObjectName(),
                  call != nullptr && &payload == &call->arguments});
    } else {
      for (std::size_t position = 0; position < payload.piece_count(); ++position) {
        if (payload.piece(position).size > 0) {
          pieces_.push_back(payload.piece(position));
        }
      }
      pieces_.emplace_back();
    }
  });
  return has_any;
}

bool Channel::emit_batch(const Sink& sink) {
  std::size_t bytes = 0;
  const auto first = waiting_.begin() + static_cast<std::ptrdiff_t>(emitted_);
  auto end = first;
  bool has_large = false;
  for (; end != waiting_.end() && bytes < batch_bytes && !has_large && can_emit(*end); ++end) {
    bytes += encoded_bytes(*end);
    has_large = queue_large_payloads(*end);
  }
  if (first == end) {
    return false;
  }
  unsent_bytes_ -= bytes;
  emit({first, end}, {}, sink, has_large && bulk_sink_);
  emitted_ += static_cast<std::size_t>(end - first);
  if (2 * emitted_ >= waiting_.size()) {
    waiting_.erase(waiting_.begin(), end);
    emitted_ = 0;
  } else {
    std::fill(first, end, Draining());  // Frees the payloads of the sent messages.
  }
  return true;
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
  std::vector<Message> ready;
  if (auto* goodbye = messages.empty() ? nullptr : std::get_if<Goodbye>(&messages.front())) {
    // This one says that what is unanswered has not run, so it must follow every answer.
    if (goodbye->drained) {
      held_.add(std::move(*goodbye), {}, ready);
    } else {
      ready.emplace_back(std::move(*goodbye));
    }
    return ready;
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
    continue_arrival(chunk, std::move(segment), ready);
    return counted(std::move(ready));
  }
  if (decoded.chunked.empty() && held_.empty()) {
    return counted(std::move(messages));
  }
  for (Message& whole :
       std::span(messages).first(messages.size() - (decoded.chunked.empty() ? 0 : 1))) {
    held_.add(std::move(whole), {}, ready);
  }
  if (!decoded.chunked.empty()) {
    const std::uint64_t largest = *std::ranges::max_element(decoded.chunked);
    if (site_.storage == Storage::segments && largest > site_.max_payload_bytes) {
      throw LimitExceeded(fmt::format("a payload of {} is over the receiver's limit of {}",
                                      describe_bytes(largest),
                                      describe_bytes(site_.max_payload_bytes)));
    }
    if (decoded.is_bulk) {
      held_.add(std::move(messages.back()), std::move(decoded.chunked), ready);
    } else {
      arrival_ = Arrival{std::move(messages.back()), std::move(decoded.chunked)};
    }
  }
  if (has_bulk_ended_ && !held_.empty()) {
    throw_cut();
  }
  return counted(std::move(ready));
}

std::vector<Message> Channel::counted(std::vector<Message> messages) {
  for (const Message& message : messages) {
    for_each_payload(message,
                     [&](const Payload& payload) { payload_bytes_received_ += payload.size(); });
  }
  return messages;
}

void Channel::continue_arrival(std::span<const std::byte> chunk, os::Descriptor segment,
                               std::vector<Message>& ready) {
  auto& [message, sizes, landing] = *arrival_;
  const auto size = std::ranges::find_if(sizes, std::identity());
  Payload whole;
  if (segment) {
    whole = open_segment(std::move(segment), *size);
  } else {
    if (!landing) {
      landing = std::make_unique<Landing>(
          site_, *size, size == sizes.begin() && std::holds_alternative<Call>(message));
    }
    if (chunk.size() > landing->missing()) {
      throw BadMessage("a chunk runs past the end of its payload");
    }
    landing->write(chunk);
    if (landing->missing() > 0) {
      return;
    }
    whole = landing->finish();
  }
  landing.reset();
  if (fill_next_payload(message, sizes, whole)) {
    held_.add(std::move(message), {}, ready);
    arrival_.reset();
  }
}

Payload Channel::open_segment(os::Descriptor segment, std::uint64_t size) const {
  if (os::file_size(segment.get()) < size) {
    throw BadMessage("a segment is shorter than its payload");
  }
  if (site_.storage == Storage::segments) {
    return Payload::of_segment(std::move(segment), size);
  }
  const os::Buffer mapped = os::map_copy_on_write(segment.get()).slice(0, size);
  return Payload(size < least_mapped_bytes ? os::Buffer::copy_of(mapped.bytes()) : mapped);
}

void Channel::use_bulk(std::function<void(BulkPayload)> sink) {
  bulk_sink_ = std::move(sink);
  awaits_bulk_ = false;
}

void Channel::bulk_sent() {
  const auto [size, is_object] = in_bulk_.front();
  in_bulk_.pop_front();
  (is_object ? bulk_object_bytes_ : bulk_bytes_) -= size;
}

std::vector<Message> Channel::receive_bulk(Payload payload, std::uint64_t size) {
  std::vector<Message> ready;
  held_.add(std::move(payload), size, ready);
  return counted(std::move(ready));
}

void Channel::bulk_ended() {
  use_bulk(nullptr);
  has_bulk_ended_ = true;
  if (!in_bulk_.empty() || !held_.empty()) {
    throw_cut();
  }
}

}  // namespace callsign::wire
