#pragma once

#include "bounds.hpp"

#include <cmath>
#include <functional>
#include <map>
#include <random>
#include <stdexcept>
#include <string>

namespace callsign::simulation {

using namespace std::chrono_literals;

/// A broken promise.
struct Violation : std::logic_error {
  using std::logic_error::logic_error;
};

inline void require(bool condition, const char* promise) {
  if (!condition) {
    throw Violation(promise);
  }
}

/// Simulated time and chance. Everything follows from the seed, with any standard library.
class Timeline {
 public:
  explicit Timeline(std::uint64_t seed) : random_(seed) {}

  Time now() const { return now_; }
  /// Events of one time run in the order in which they were added.
  void at(Time when, std::function<void()> event) { events_.emplace(when, std::move(event)); }
  void after(Duration delay, std::function<void()> event) { at(now_ + delay, std::move(event)); }

  /// Repeats for as long as `event` returns true.
  void every(Duration interval, const std::function<bool()>& event) {
    after(interval, [this, interval, event] {
      if (event()) {
        every(interval, event);
      }
    });
  }

  void run_until(Time end) {
    while (!events_.empty() && events_.begin()->first <= end) {
      const auto next = events_.extract(events_.begin());
      now_ = next.key();
      next.mapped()();
    }
    now_ = end;
  }

  std::uint32_t below(std::uint64_t limit) { return static_cast<std::uint32_t>(random_() % limit); }
  bool one_in(std::uint64_t odds) { return below(odds) == 0; }

  /// Evenly spread over the orders of magnitude.
  Duration between(Duration low, Duration high) {
    const double ratio = static_cast<double>(high.count()) / static_cast<double>(low.count());
    return std::chrono::duration_cast<Duration>(low * std::pow(ratio, below(1000) / 1000.0));
  }

 private:
  std::mt19937_64 random_;
  std::multimap<Time, std::function<void()>> events_;
  Time now_ = Time() + 1h;
};

}  // namespace callsign::simulation
