#pragma once

#include "wire/payload.hpp"

#include <deque>
#include <mutex>
#include <optional>

namespace callsign::wire {

/// Reusable shared memory for arguments. Copying into a used segment is faster than into a new one,
/// whose pages the kernel must first allocate. Thread-safe.
class SegmentPool : public std::enable_shared_from_this<SegmentPool> {
 public:
  /// A payload whose bytes are still to be written.
  struct Blank {
    /// Throws std::system_error if the host has no pages for it.
    void write(std::size_t offset, std::span<const std::byte> bytes) const;

    Payload payload;
    std::byte* memory;
    /// The segment's pages are not allocated yet.
    bool is_new;
  };

  explicit SegmentPool(std::size_t max_bytes = bounds::max_reused_bytes) : max_bytes_(max_bytes) {}

  /// These two return nullopt if the pool is at its limits.
  std::optional<Blank> take_blank(std::size_t size);
  /// It also sets `checksum`, if that is given, as `checksum_of_blocks` would.
  std::optional<Payload> copy(const Payload& payload, std::uint64_t* checksum = nullptr);
  /// Frees segments that have been idle for a while.
  void trim(Time now);

 private:
  struct Segment {
    os::Descriptor descriptor;
    std::shared_ptr<std::byte> memory;
    std::size_t capacity;
    std::atomic<bool> is_single_use = false;
    Time idle_since{};
  };

  std::unique_ptr<Segment> take(std::size_t capacity);
  void give_back(std::unique_ptr<Segment> segment);
  void drop_oldest();

  std::size_t max_bytes_;
  std::mutex mutex_;
  std::deque<std::unique_ptr<Segment>> idle_;
  std::size_t segments_ = 0;
  std::size_t bytes_ = 0;
};

}  // namespace callsign::wire
