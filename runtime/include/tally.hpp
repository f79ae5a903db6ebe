#pragma once

#include "bounds.hpp"

#include <callsign/value.hpp>

#include <algorithm>
#include <array>
#include <bit>

namespace callsign {

/// Bucket N counts times from 2^(N-1) up to 2^N µs. The first and last buckets are open-ended.
struct Histogram {
  void add(Duration time, std::uint32_t times = 1) {
    const auto micros = static_cast<std::uint64_t>(time / std::chrono::microseconds(1));
    buckets[std::min<std::size_t>(std::bit_width(micros), buckets.size() - 1)] += times;
    seconds += times * std::chrono::duration<double>(time).count();
  }

  static double upper_seconds(std::size_t bucket);
  std::uint64_t count() const;
  /// Estimates the quantile in seconds, by interpolating within its bucket.
  double quantile(double share) const;

  std::array<std::uint64_t, 38> buckets{};
  double seconds = 0;
};

/// Counts and timings of one function's calls.
struct Tally {
  /// Converts to and from the dict in a worker's status answer. `from` throws SignatureMismatch.
  Dict as_dict() const;
  static Tally from(const Value& dict);

  /// Subtracts if `sign` is -1.
  void add(const Tally& other, int sign = 1);

  std::uint64_t succeeded = 0;
  std::uint64_t failed = 0;
  /// Calls that compiled their kernel, and that loaded it from the cache.
  std::uint64_t compiled = 0;
  std::uint64_t loaded = 0;
  Histogram run{};
  /// From a call's arrival at the worker to its answer.
  Histogram latency{};
};

}  // namespace callsign
