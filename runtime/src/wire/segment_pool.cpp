#include "wire/segment_pool.hpp"

#include <unistd.h>

#include <algorithm>
#include <bit>
#include <system_error>

namespace callsign::wire {
namespace {

constexpr std::chrono::seconds idle_time{5};

/// One of a few sizes, so that similar payloads share segments, and at most a quarter too large.
std::size_t capacity_for(std::size_t size) {
  const std::size_t step = std::bit_floor(size) / 4;
  return (size + step - 1) / step * step;
}

}  // namespace

std::optional<Payload> SegmentPool::copy(const Payload& payload) {
  std::unique_ptr<Segment> taken = take(capacity_for(payload.size()));
  if (!taken) {
    return std::nullopt;
  }
  const std::shared_ptr<Segment> segment(taken.release(),
                                         [self = shared_from_this()](Segment* done) {
                                           self->give_back(std::unique_ptr<Segment>(done));
                                         });
  payload.copy_to(segment->memory.get());
  return Payload::of_reusable({{segment, segment->memory.get()}, payload.size()},
                              {segment, &segment->descriptor}, segment->spoiled);
}

std::unique_ptr<SegmentPool::Segment> SegmentPool::take(std::size_t capacity) {
  const std::lock_guard lock(mutex_);
  const auto fitting = std::find_if(idle_.rbegin(), idle_.rend(),
                                    [&](const auto& idle) { return idle->capacity == capacity; });
  if (fitting != idle_.rend()) {
    std::unique_ptr<Segment> segment = std::move(*fitting);
    idle_.erase(std::next(fitting).base());
    return segment;
  }
  while (segments_ >= bounds::max_reused_segments || bytes_ + capacity > bounds::max_reused_bytes) {
    if (idle_.empty()) {
      return nullptr;
    }
    drop_oldest();
  }
  try {
    os::Descriptor descriptor = os::make_segment("callsign-payload");
    os::checked(::ftruncate(descriptor.get(), static_cast<off_t>(capacity)), "size shared memory");
    std::shared_ptr<std::byte> memory = os::map_writable(descriptor.get(), capacity);
    ++segments_;
    bytes_ += capacity;
    return std::unique_ptr<Segment>(
        new Segment{std::move(descriptor), std::move(memory), capacity});
  } catch (const std::system_error&) {
    return nullptr;
  }
}

void SegmentPool::give_back(std::unique_ptr<Segment> segment) {
  const std::lock_guard lock(mutex_);
  segment->idle_since = Clock::now();
  if (segment->spoiled) {
    idle_.push_front(std::move(segment));
    drop_oldest();
  } else {
    idle_.push_back(std::move(segment));
  }
}

void SegmentPool::trim(Time now) {
  const std::lock_guard lock(mutex_);
  while (!idle_.empty() && now - idle_.front()->idle_since > idle_time) {
    drop_oldest();
  }
}

void SegmentPool::drop_oldest() {
  --segments_;
  bytes_ -= idle_.front()->capacity;
  idle_.pop_front();
}

}  // namespace callsign::wire
