// Shared memory, and bytes that keep their owner alive.
#pragma once

#include "os/descriptor.hpp"

#include <memory>
#include <span>
#include <string_view>

namespace callsign::os {

struct Buffer {
  std::shared_ptr<const std::byte> data;
  std::size_t size = 0;

  /// The copy is aligned for Cap'n Proto.
  static Buffer copy_of(std::span<const std::byte> bytes);
  /// Owns nothing: `bytes` must outlive it.
  static Buffer unowned(std::span<const std::byte> bytes);

  std::span<const std::byte> bytes() const { return {data.get(), size}; }
  bool owned() const { return data.use_count() > 0; }
  Buffer slice(std::size_t offset, std::size_t length) const {
    return {{data, data.get() + offset}, length};
  }
};

/// Uninitialised memory, aligned for Cap'n Proto.
std::shared_ptr<std::byte> allocate(std::size_t size);

/// Page-aligned private memory that is committed only as it is written.
std::shared_ptr<std::byte> map_anonymous(std::size_t size);

/// Faults in all the pages of a writable mapping at once, which is quicker than one at a time.
/// Returns false, with errno set, if the host is out of memory.
bool populate(std::byte* start, std::size_t size);

inline constexpr std::size_t huge_page_bytes = std::size_t{2} << 20U;
/// Gives a new segment's mapping one huge page at `start`. Mapping it again then takes one entry of
/// a page table, not 512. Does nothing before Linux 6.1, or if the kernel has none to give.
void populate_huge(std::byte* start);

std::size_t file_size(int descriptor);

/// Maps the whole of a file, read-only.
Buffer map_file(int descriptor);
/// Like `map_file`, but writable. Writes stay private to this process and never reach the file.
Buffer map_copy_on_write(int descriptor);
std::shared_ptr<std::byte> map_writable(int descriptor, std::size_t size);

/// An empty file in memory. It has no name, so it can't outlive the processes that hold it.
Descriptor make_segment(const char* label);
/// Forbids any further change to a segment.
void seal(int segment);
/// Turns a writable mapping of a segment into a copy-on-write one, at the same address.
void remap_copy_on_write(std::byte* start, std::size_t size, int segment);
Descriptor sealed_segment(const char* label, std::string_view contents);

}  // namespace callsign::os
