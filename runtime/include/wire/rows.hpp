// The arguments, or the results, of several rows of a map lie end to end in one payload. Each is a
// Cap'n Proto message with no heap, so its segment table gives its length.
#pragma once

#include "wire/payload.hpp"

#include <callsign/error.hpp>

#include <cstring>

namespace callsign::wire {

/// Whether an encoded value may lie beside others.
inline bool can_be_packed(const Payload& row) {
  return row.piece_count() == 1 && row.size() <= bounds::max_packed_row_bytes;
}

/// The length of the first `count` rows. Throws BadMessage if there are not that many.
inline std::size_t bytes_of_rows(std::span<const std::byte> rows, std::uint32_t count) {
  const auto number_at = [&](std::size_t offset) -> std::size_t {
    std::uint32_t number = 0;
    if (offset + sizeof number > rows.size()) {
      throw BadMessage("a run has fewer rows than it claims");
    }
    std::memcpy(&number, rows.data() + offset, sizeof number);
    return number;
  };
  std::size_t end = 0;
  for (; count > 0; --count) {
    const std::size_t segments = number_at(end) + 1;
    std::size_t words = segments / 2 + 1;
    for (std::size_t segment = 1; segment <= segments; ++segment) {
      words += number_at(end + segment * sizeof(std::uint32_t));
    }
    end += words * sizeof(std::uint64_t);
  }
  if (end > rows.size()) {
    throw BadMessage("a run's last row is cut short");
  }
  return end;
}

}  // namespace callsign::wire
