#pragma once

#include <utility>

namespace callsign {

/// While an instance exists, the driver's long waits on this thread call `on_tick` every tick, and
/// end if it throws. That is how Ctrl-C reaches a Python caller.
class Interruptible {
 public:
  using Check = void (*)();

  explicit Interruptible(Check on_tick) : outer_(std::exchange(current, on_tick)) {}
  Interruptible(const Interruptible&) = delete;
  Interruptible& operator=(const Interruptible&) = delete;
  ~Interruptible() { current = outer_; }

  static void check() {
    if (current != nullptr) {
      current();
    }
  }

 private:
  static inline thread_local Check current = nullptr;
  Check outer_;
};

}  // namespace callsign
