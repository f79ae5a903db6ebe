#include "wire/segment_pool.hpp"

#include "os/host.hpp"

#include <unistd.h>

#include <algorithm>
#include <bit>
#include <system_error>
#include <thread>

namespace callsign::wire {
namespace {

/// Rounds up to a size class, by at most a quarter, so that similar payloads share segments.
std::size_t capacity_for(std::size_t size) {
  const std::size_t step = std::bit_floor(size) / 4;
  return (size + step - 1) / step * step;
}

/// Splits a copy over threads, since one core can't saturate the memory bus. They end with the
/// copy: a pool such as oneTBB's would stay in the user's program, and be missing after a fork.
template <class Work>
void in_parallel_parts(std::size_t size, const Work& work) {
  constexpr std::size_t least_part_bytes = 8 * mebibyte;
  constexpr std::size_t most_parts = 4;
  const std::size_t parts =
      size < 2 * least_part_bytes
          ? 1
          : std::min({size / least_part_bytes, most_parts, std::size_t{os::available_cpus()}});
  const std::size_t each = size / parts / os::huge_page_bytes * os::huge_page_bytes;
  std::vector<std::jthread> helpers;
  try {
    while (helpers.size() + 1 < parts) {
      helpers.emplace_back(work, helpers.size() * each, each);
    }
  } catch (const std::system_error&) {
    // No more threads can start, so this thread does the rest.
  }
  const std::size_t start = helpers.size() * each;
  work(start, size - start);
}

/// Reads a payload from some offset on.
class PieceReader {
 public:
  PieceReader(const Payload& payload, std::size_t start) : payload_(payload), offset_(start) {}

  /// At least one byte, which must be left, and at most `most`.
  std::span<const std::byte> next(std::size_t most) {
    for (; offset_ >= payload_.piece(piece_).size; ++piece_) {
      offset_ -= payload_.piece(piece_).size;
    }
    const std::span<const std::byte> rest = payload_.piece(piece_).bytes().subspan(offset_);
    offset_ += std::min(most, rest.size());
    return rest.first(std::min(most, rest.size()));
  }

 private:
  const Payload& payload_;
  std::size_t piece_ = 0;
  std::size_t offset_;
};

}  // namespace

void SegmentPool::Blank::write(std::size_t offset, std::span<const std::byte> bytes) const {
  if (!is_new) {
    std::copy(bytes.begin(), bytes.end(), memory + offset);
    return;
  }
  // Populate and copy in steps, so that the new pages are still in the cache when written.
  constexpr std::size_t step_bytes = 256 * kibibyte;
  for (std::size_t done = 0, step = 0; done < bytes.size(); done += step) {
    const std::size_t at = offset + done;
    step = std::min(bytes.size() - done, step_bytes - at % step_bytes);
    if (at % os::huge_page_bytes == 0 && payload.size() - at >= os::huge_page_bytes) {
      os::populate_huge(memory + at);
    }
    if (!os::populate(memory + at, step)) {
      payload.mark_not_reusable();
      os::throw_errno("get pages of shared memory");
    }
    std::copy_n(bytes.data() + done, step, memory + at);
  }
}

std::optional<SegmentPool::Blank> SegmentPool::take_blank(std::size_t size) {
  std::unique_ptr<Segment> taken = take(capacity_for(size));
  if (!taken) {
    return std::nullopt;
  }
  const std::shared_ptr<Segment> segment(taken.release(),
                                         [self = shared_from_this()](Segment* done) {
                                           self->give_back(std::unique_ptr<Segment>(done));
                                         });
  return Blank{Payload::of_reusable({{segment, segment->memory.get()}, size},
                                    {segment, &segment->descriptor}, segment->is_single_use),
               segment->memory.get(), segment->idle_since == Time()};
}

std::optional<Payload> SegmentPool::copy(const Payload& payload, std::uint64_t* checksum) {
  const std::optional<Blank> blank = take_blank(payload.size());
  if (!blank) {
    return std::nullopt;
  }
  std::atomic<bool> failed = false;
  std::atomic<std::uint64_t> sum = 0;
  in_parallel_parts(payload.size(), [&](std::size_t start, std::size_t size) {
    // Each block is summed while it is still in the cache.
    const std::size_t step = checksum != nullptr ? checksum_block_bytes : size;
    PieceReader source(payload, start);
    try {
      for (std::size_t at = start; at < start + size; at += step) {
        const std::size_t end = std::min(at + step, start + size);
        for (std::size_t filled = at; filled < end;) {
          const std::span<const std::byte> bytes = source.next(end - filled);
          blank->write(std::exchange(filled, filled + bytes.size()), bytes);
        }
        sum += checksum != nullptr ? checksum_of_blocks({blank->memory + at, end - at}, at) : 0;
      }
    } catch (const std::system_error&) {
      failed = true;
    }
  });
  if (checksum != nullptr) {
    *checksum = sum;
  }
  return failed ? std::nullopt : std::optional(blank->payload);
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
  while (segments_ >= bounds::max_reused_segments || bytes_ + capacity > max_bytes_) {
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
  if (segment->is_single_use) {
    idle_.push_front(std::move(segment));
    drop_oldest();
  } else {
    idle_.push_back(std::move(segment));
  }
}

void SegmentPool::trim(Time now) {
  const std::lock_guard lock(mutex_);
  while (!idle_.empty() && now - idle_.front()->idle_since > bounds::idle_memory_time) {
    drop_oldest();
  }
}

void SegmentPool::drop_oldest() {
  --segments_;
  bytes_ -= idle_.front()->capacity;
  idle_.pop_front();
}

}  // namespace callsign::wire
