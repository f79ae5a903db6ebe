#pragma once

#include <cstdint>

namespace bench {

/// A function that is given an array reads one byte of each page.
inline constexpr std::int64_t page_bytes = 4096;
/// The driver changes one byte of each of these for each call, and it counts by its place too.
inline constexpr std::int64_t stamp_bytes = 1 << 20;

/// Keeps a CPU busy for a time in proportion to `steps`, and returns `steps`.
[[gnu::noinline]] inline std::int64_t work(std::int64_t steps) {
  // Each step waits for a division, so that where the loop lies in memory doesn't change its time.
  double value = 2;
  std::int64_t done = 0;
  for (; done < steps && value > 1; ++done) {
    value = 1 + 1 / value;
  }
  return done;
}

}  // namespace bench
