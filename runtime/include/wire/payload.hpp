#pragma once

#include "bounds.hpp"
#include "os/memory.hpp"

#include <atomic>
#include <memory>
#include <vector>

namespace callsign::wire {

class Growth;

/// Immutable encoded bytes, cheap to copy. They may lie in several pieces, so that large tensors
/// are sent from where they are. A payload that was received is in one piece.
class Payload {
 public:
  Payload() = default;
  explicit Payload(os::Buffer whole) : first_(std::move(whole)) {}
  Payload(os::Buffer first, std::vector<os::Buffer> rest);

  /// The contents of a segment or a file, up to `size`.
  static Payload of_segment(os::Descriptor segment, std::size_t size = SIZE_MAX);
  /// `bytes` is a prefix of `segment`. With a `growth`, they are still being written.
  static Payload of_mapped(os::Buffer bytes, os::Descriptor segment,
                           std::shared_ptr<Growth> growth = nullptr);
  /// `bytes` is a prefix of `segment`, which is reused once both are freed, unless `is_single_use`.
  static Payload of_reusable(os::Buffer bytes, std::shared_ptr<const os::Descriptor> segment,
                             std::atomic<bool>& is_single_use);

  std::size_t size() const { return first_.size + (extra_ ? extra_->rest_size : 0); }
  bool empty() const { return size() == 0; }
  /// Too long to travel inside a frame or a ring.
  bool is_large() const { return size() > bounds::max_inline_bytes; }

  std::size_t piece_count() const { return 1 + (extra_ ? extra_->rest.size() : 0); }
  const os::Buffer& piece(std::size_t position) const {
    return position == 0 ? first_ : extra_->rest[position - 1];
  }

  void copy_to(std::byte* destination) const;
  /// Copies the bytes into one piece of private memory.
  Payload copy() const;
  /// Copies only if there are several pieces.
  os::Buffer contiguous() const;

  /// Returns this payload if it is in a segment, and otherwise a copy in a new, sealed segment.
  Payload in_segment() const;
  /// The segment's descriptor, or -1.
  int segment() const { return extra_ && extra_->segment ? extra_->segment->get() : -1; }
  bool is_reusable() const { return extra_ && extra_->is_single_use != nullptr; }
  /// Call if another process may still map the segment, which must then never be written again.
  void mark_not_reusable() const;
  /// Null unless the payload was made while its bytes were arriving.
  Growth* growth() const { return extra_ ? extra_->growth.get() : nullptr; }

 private:
  struct Extra {
    std::vector<os::Buffer> rest;
    std::size_t rest_size = 0;
    std::shared_ptr<const os::Descriptor> segment;
    std::atomic<bool>* is_single_use = nullptr;
    std::shared_ptr<Growth> growth{};
  };

  os::Buffer first_;
  std::shared_ptr<const Extra> extra_;
};

/// A payload's checksum is a sum over its blocks, so that threads can take it as they copy them.
inline constexpr std::size_t checksum_block_bytes = 256 * kibibyte;
/// `bytes` start at `offset` of their payload, which is at the start of a block.
std::uint64_t checksum_of_blocks(std::span<const std::byte> bytes, std::size_t offset = 0);

}  // namespace callsign::wire
