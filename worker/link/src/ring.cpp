#include "link/ring.hpp"

#include <callsign/error.hpp>

#include <cstring>

namespace callsign::worker {
namespace {

/// Each record starts with its size. A size of zero says that the next one is at the ring's start.
using Prefix = std::uint64_t;

constexpr std::size_t footprint(std::size_t size) { return sizeof(Prefix) + (size + 7) / 8 * 8; }
constexpr std::size_t room_to_end(std::uint64_t position) {
  return Ring::capacity - position % Ring::capacity;
}

std::byte* at(Ring& ring, std::uint64_t position) {
  return ring.bytes.data() + position % Ring::capacity;
}

void write_prefix(Ring& ring, std::uint64_t position, Prefix size) {
  std::memcpy(at(ring, position), &size, sizeof size);
}

Prefix read_prefix(Ring& ring, std::uint64_t position) {
  Prefix size = 0;
  std::memcpy(&size, at(ring, position), sizeof size);
  return size;
}

}  // namespace

std::byte* RingWriter::reserve(std::size_t size, std::size_t limit) {
  const bool wraps = footprint(size) > room_to_end(written_);
  reserved_start_ = written_ + (wraps ? room_to_end(written_) : 0);
  reserved_end_ = reserved_start_ + footprint(size);
  if (reserved_end_ - ring_.read > limit) {
    return nullptr;
  }
  if (wraps) {
    write_prefix(ring_, written_, 0);
  }
  write_prefix(ring_, reserved_start_, size);
  return at(ring_, reserved_start_) + sizeof(Prefix);
}

std::uint64_t RingWriter::commit() {
  written_ = reserved_end_;
  ring_.written = written_;
  return reserved_start_;
}

std::byte* RingWriter::unreleased(std::uint64_t position) const {
  // Only the writer overwrites records, so one that is released concurrently stays valid.
  return ring_.read > position ? nullptr : at(ring_, position) + sizeof(Prefix);
}

std::span<std::byte> RingReader::peek() {
  const std::uint64_t written = ring_.written;
  if (written == read_) {
    return {};
  }
  const std::uint64_t start = read_ + (read_prefix(ring_, read_) == 0 ? room_to_end(read_) : 0);
  const Prefix size = read_prefix(ring_, start);
  peeked_end_ = start + footprint(size);
  if (size == 0 || size > room_to_end(start) - sizeof(Prefix) || peeked_end_ > written ||
      written - read_ > Ring::capacity) {
    throw BadMessage("the shared ring is damaged");
  }
  return {at(ring_, start) + sizeof(Prefix), size};
}

void RingReader::release() {
  read_ = peeked_end_;
  ring_.read = read_;
}

bool RingReader::ask_to_be_woken() {
  ring_.reader_asleep = true;
  return ring_.written == read_;
}

}  // namespace callsign::worker
