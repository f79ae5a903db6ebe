#pragma once

#include "bounds.hpp"

#include <array>
#include <atomic>
#include <span>

namespace callsign::worker {

/// A queue of records between one writing and one reading process. All zeros is an empty ring.
/// Each end keeps its own position privately, because user code can scribble on this memory.
struct Ring {
  static constexpr std::size_t capacity = 512 * kibibyte;

  alignas(64) std::atomic<std::uint64_t> written;
  alignas(64) std::atomic<std::uint64_t> read;
  /// Each end sets its flag before it sleeps, so the other makes a system call only if needed.
  alignas(64) std::atomic<bool> reader_asleep;
  std::atomic<bool> writer_asleep;
  alignas(64) std::array<std::byte, capacity> bytes;
};

class RingWriter {
 public:
  explicit RingWriter(Ring& ring) : ring_(ring) {}

  /// Room for a record, 8-byte aligned; null if more than `limit` bytes would then be in use.
  std::byte* reserve(std::size_t size, std::size_t limit = Ring::capacity);
  /// Publishes what was reserved, and returns its position.
  std::uint64_t commit();
  /// A committed record, or null once the reader has released it.
  std::byte* unreleased(std::uint64_t position) const;

  /// Whether the reader sleeps and must be woken. True once for each sleep.
  bool take_sleeping_reader() { return ring_.reader_asleep && ring_.reader_asleep.exchange(false); }
  void ask_to_be_woken() { ring_.writer_asleep = true; }

 private:
  Ring& ring_;
  std::uint64_t written_ = 0;
  std::uint64_t reserved_start_ = 0;
  std::uint64_t reserved_end_ = 0;
};

class RingReader {
 public:
  explicit RingReader(Ring& ring) : ring_(ring) {}

  /// The oldest record, or nothing. Throws BadMessage if the ring is damaged.
  std::span<std::byte> peek();
  /// Whether another record follows the one that `peek` returned.
  bool has_more() const { return ring_.written != peeked_end_; }
  void release();

  bool take_sleeping_writer() { return ring_.writer_asleep && ring_.writer_asleep.exchange(false); }
  /// Returns false if a record came in the meantime, so that sleeping would be wrong.
  bool ask_to_be_woken();

 private:
  Ring& ring_;
  std::uint64_t read_ = 0;
  std::uint64_t peeked_end_ = 0;
};

}  // namespace callsign::worker
