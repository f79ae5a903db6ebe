#pragma once

#include "transport/event_loop.hpp"
#include "wire/payload.hpp"

#include <filesystem>
#include <thread>

namespace callsign::worker {

/// Writes one payload at a time to disk, on a thread. The files have no names, so a kill leaks
/// none, and executors map them just as they do segments.
class Spiller {
 public:
  /// Called on the loop, with the payload on disk or with what went wrong.
  using Done = std::function<void(wire::Payload on_disk, const std::string& problem)>;

  /// With no directory given: $TMPDIR, or /var/tmp, since /tmp is often in memory.
  static std::filesystem::path choose_directory(const std::string& given);

  Spiller(transport::EventLoop& loop, std::filesystem::path directory, Done done)
      : loop_(loop), directory_(std::move(directory)), done_(std::move(done)) {}

  void spill(const wire::Payload& payload);

 private:
  transport::EventLoop& loop_;
  std::filesystem::path directory_;
  Done done_;
  std::jthread thread_;
};

}  // namespace callsign::worker
