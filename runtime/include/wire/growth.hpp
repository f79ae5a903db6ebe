#pragma once

#include <cstdint>
#include <functional>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

namespace callsign::wire {

/// How much of a payload has arrived, for those who pass it on meanwhile. Thread-safe.
class Growth {
 public:
  /// Empty if the rest will never come.
  using Filled = std::optional<std::uint64_t>;

  void set(Filled filled) {
    std::unique_lock lock(mutex_);
    filled_ = filled;
    const std::vector<std::function<void()>> waiters = std::exchange(waiters_, {});
    lock.unlock();
    for (const std::function<void()>& waiter : waiters) {
      waiter();
    }
  }

  Filled filled() {
    const std::lock_guard lock(mutex_);
    return filled_;
  }

  /// If nothing past `seen` has arrived, `wake` is called at the next change, on the writer's
  /// thread.
  template <class Wake>
  Filled filled_or_wait(std::uint64_t seen, const Wake& wake) {
    const std::lock_guard lock(mutex_);
    if (filled_ == seen) {
      waiters_.emplace_back(wake);
    }
    return filled_;
  }

 private:
  std::mutex mutex_;
  Filled filled_ = 0;
  std::vector<std::function<void()>> waiters_;
};

}  // namespace callsign::wire
