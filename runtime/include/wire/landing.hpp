#pragma once

#include "os/memory_pool.hpp"
#include "wire/growth.hpp"
#include "wire/segment_pool.hpp"

namespace callsign::wire {

/// Where a large payload is written as it arrives. Its methods throw std::system_error if the host
/// has no room.
class Landing {
 public:
  /// Executors can map only `segments`. Private memory takes no descriptor.
  enum class Storage { private_memory, segments };

  struct Site {
    Storage storage;
    std::uint64_t max_payload_bytes;
    /// Either may be null.
    std::shared_ptr<SegmentPool> pool{};
    std::shared_ptr<os::MemoryPool> memory{};
  };

  /// A payload that is over the limit, or too large for private memory, is skipped and ends up
  /// empty. Only the arguments of a call go into the pool's segments.
  Landing(const Site& site, std::uint64_t size, bool is_arguments);
  Landing(const Landing&) = delete;
  Landing& operator=(const Landing&) = delete;
  ~Landing();

  std::uint64_t size() const { return size_; }
  std::uint64_t missing() const { return size_ - filled_; }
  /// The place of the missing bytes, if they can be written straight there. Otherwise empty.
  std::span<std::byte> room() const;
  /// Takes the next bytes, which may lie at the start of `room` already.
  void write(std::span<const std::byte> bytes);

  /// The payload with its Growth, or nothing if it is not in a segment of its own.
  Payload unfinished();
  /// Once no byte is missing.
  Payload finish();

 private:
  std::uint64_t size_;
  std::uint64_t filled_ = 0;
  /// At most one of these three is set.
  std::optional<SegmentPool::Blank> blank_;
  std::shared_ptr<std::byte> memory_;
  os::Descriptor segment_;
  std::shared_ptr<Growth> growth_;
};

}  // namespace callsign::wire
