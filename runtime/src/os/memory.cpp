#include "os/memory.hpp"

#include "bounds.hpp"
#include "os/recycling.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <cstdint>

namespace callsign::os {
namespace {

/// Huge pages can be mapped whole only at such an address. It is a hint: another thread may take
/// it.
void* free_aligned_address(std::size_t size) {
  std::size_t room = size + huge_page_bytes;
  void* start =
      ::mmap(nullptr, room, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (start == MAP_FAILED) {
    return nullptr;
  }
  ::munmap(start, room);
  return std::align(huge_page_bytes, size, start, room);
}

std::shared_ptr<std::byte> map(int descriptor, std::size_t size, int protection, int flags) {
  void* start = ::mmap(size >= huge_page_bytes ? free_aligned_address(size) : nullptr, size,
                       protection, flags, descriptor, 0);
  if (start == MAP_FAILED) {
    throw_errno("map " + std::to_string(size) + " bytes");
  }
  return {static_cast<std::byte*>(start), [size](std::byte* mapped) { ::munmap(mapped, size); }};
}

Buffer map_whole(int descriptor, int protection) {
  const std::size_t size = file_size(descriptor);
  return size == 0 ? Buffer()
                   : Buffer{map(descriptor, size, protection, MAP_PRIVATE | MAP_NORESERVE), size};
}

}  // namespace

Buffer Buffer::copy_of(std::span<const std::byte> bytes) {
  if (bytes.empty()) {
    return {};
  }
  std::shared_ptr<std::byte> copy = allocate(bytes.size());
  std::copy(bytes.begin(), bytes.end(), copy.get());
  return {std::move(copy), bytes.size()};
}

Buffer Buffer::unowned(std::span<const std::byte> bytes) {
  return {{std::shared_ptr<void>(), bytes.data()}, bytes.size()};
}

std::shared_ptr<std::byte> allocate(std::size_t size) {
  // Small payloads share one block size, so a thread's results reuse its arguments' blocks.
  using Small = std::array<std::uint64_t, 12>;
  if (size <= sizeof(Small)) {
    auto small = std::allocate_shared_for_overwrite<Small>(Recycling<Small>());
    auto* start = reinterpret_cast<std::byte*>(small->data());
    return {std::move(small), start};
  }
  auto words = std::make_shared_for_overwrite<std::uint64_t[]>((size + 7) / 8);
  auto* start = reinterpret_cast<std::byte*>(words.get());
  return {std::move(words), start};
}

std::shared_ptr<std::byte> map_anonymous(std::size_t size) {
  auto memory = map(-1, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS);
  ::madvise(memory.get(), size, MADV_HUGEPAGE);
  return memory;
}

bool populate(std::byte* start, std::size_t size) {
  // MADV_POPULATE_WRITE. Linux before 5.14 refuses it, and faults the pages in as they are written.
  constexpr int populate_write = 23;
  const std::size_t past_page =
      reinterpret_cast<std::uintptr_t>(start) % static_cast<std::size_t>(::getpagesize());
  return ::madvise(start - past_page, size + past_page, populate_write) == 0 ||
         (errno != ENOMEM && errno != EFAULT);
}

void populate_huge(std::byte* start) {
  // MADV_COLLAPSE. It works where huge pages are otherwise off for shared memory, as they are by
  // default, but it needs a page to start from.
  constexpr int collapse = 25;
  // A refusal may have come after a long search for free memory.
  static std::atomic<Time> next_try{};
  if (Clock::now() >= next_try.load() && populate(start, 1) &&
      ::madvise(start, huge_page_bytes, collapse) != 0 && errno != EAGAIN) {
    next_try = Clock::now() + std::chrono::seconds(1);
  }
}

std::size_t file_size(int descriptor) {
  struct stat status {};
  checked(::fstat(descriptor, &status), "read a file's size");
  return static_cast<std::size_t>(status.st_size);
}

Buffer map_file(int descriptor) { return map_whole(descriptor, PROT_READ); }

Buffer map_copy_on_write(int descriptor) { return map_whole(descriptor, PROT_READ | PROT_WRITE); }

std::shared_ptr<std::byte> map_writable(int descriptor, std::size_t size) {
  return map(descriptor, size, PROT_READ | PROT_WRITE, MAP_SHARED);
}

Descriptor make_segment(const char* label) {
  return Descriptor(
      checked(::memfd_create(label, MFD_CLOEXEC | MFD_ALLOW_SEALING), "make shared memory"));
}

void seal(int segment) {
  checked(::fcntl(segment, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE | F_SEAL_SEAL),
          "seal shared memory");
}

void remap_copy_on_write(std::byte* start, std::size_t size, int segment) {
  if (::mmap(start, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE, segment,
             0) == MAP_FAILED) {
    throw_errno("remap shared memory");
  }
}

Descriptor sealed_segment(const char* label, std::string_view contents) {
  Descriptor segment = make_segment(label);
  write_all(segment.get(), contents);
  seal(segment.get());
  return segment;
}

}  // namespace callsign::os
