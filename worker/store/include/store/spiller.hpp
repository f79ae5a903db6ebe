#pragma once

#include "store/spill_pack.hpp"
#include "transport/event_loop.hpp"

#include <filesystem>
#include <thread>

namespace callsign::worker {

/// Writes one payload at a time to disk, on a thread. The files are unnamed, so a kill leaks none.
/// A payload that has a segment gets its own file, which executors map as they would the segment.
class Spiller {
 public:
  /// Called on the loop, with the payload on disk or with what went wrong.
  using Done = std::function<void(wire::Payload on_disk, const std::string& problem)>;

  /// Defaults to $TMPDIR, or else /var/tmp, since /tmp is often in memory.
  static std::filesystem::path choose_directory(const std::string& given);

  Spiller(transport::EventLoop& loop, std::filesystem::path directory, Done done)
      : loop_(loop), directory_(std::move(directory)), pack_(directory_), done_(std::move(done)) {}

  void spill(const wire::Payload& payload);

 private:
  transport::EventLoop& loop_;
  std::filesystem::path directory_;
  SpillPack pack_;
  Done done_;
  std::jthread thread_;
};

}  // namespace callsign::worker
