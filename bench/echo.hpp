// The floor: a bare ZeroMQ echo with CURVE over loopback TCP, between two processes.
#pragma once

#include <cstdint>
#include <memory>

namespace bench {

inline constexpr const char* echo_argument = "--serve-echo";

/// The other process. It is killed when the Echo is destroyed.
void serve_echo();

class Echo {
 public:
  Echo();
  Echo(const Echo&) = delete;
  Echo& operator=(const Echo&) = delete;
  ~Echo();

  /// Sends `count` messages of 128 bytes, at most `window` at a time, and checks each reply.
  void exchange(std::int64_t count, std::int64_t window);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace bench
