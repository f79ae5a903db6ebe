#pragma once

#include "bounds.hpp"

#include <callsign/value.hpp>

#include <map>

namespace callsign {

/// Drivers and workers explain a task's wait by appending these to the resources that it needs.
inline constexpr const char* held_by_tasks = ", which other tasks hold";
inline constexpr const char* held_by_actors =
    ", which actors, unread streams or waiting tasks hold";

/// Counts waiting tasks by their function and by what they wait for, for `callsign status`.
class Waits {
 public:
  /// `awaited` completes "it waits for". Past bounds::max_wait_groups, the rest share one group.
  void add(const std::string& function, const std::string& awaited, std::uint64_t tasks,
           Duration longest);
  void add_unexplained(std::uint64_t tasks, Duration longest);

  /// One dict per group. Together they fit in one frame.
  List groups() const;

 private:
  struct Group {
    std::uint64_t tasks = 0;
    Duration longest{0};
  };

  std::map<std::pair<std::string, std::string>, Group> groups_;
};

}  // namespace callsign
