#pragma once

#include <utility>

namespace callsign::driver {

/// While one lives, the driver's long waits on this thread call `look` every tick, and end if it
/// throws. That is how Ctrl-C reaches a Python caller.
class Interruptible {
 public:
  using Look = void (*)();

  explicit Interruptible(Look look) : outer_(std::exchange(current, look)) {}
  Interruptible(const Interruptible&) = delete;
  Interruptible& operator=(const Interruptible&) = delete;
  ~Interruptible() { current = outer_; }

  static void check() {
    if (current != nullptr) {
      current();
    }
  }

 private:
  static inline thread_local Look current = nullptr;
  Look outer_;
};

}  // namespace callsign::driver
