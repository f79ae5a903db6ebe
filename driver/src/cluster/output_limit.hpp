#pragma once

#include "bounds.hpp"

#include <string>
#include <string_view>

namespace callsign::driver {

/// Limits the rate at which one worker's output is shown. Each method returns the text to show.
class OutputLimit {
 public:
  /// `log` is where the caller puts what is left out.
  OutputLimit(std::string host, std::string log) : host_(std::move(host)), log_(std::move(log)) {}

  /// Takes from `lines` those that may be shown, and marks each.
  std::string admit(std::string_view mark, std::string_view& lines);
  /// Call when a task ends, since its last lines often matter most.
  std::string task_ended();
  /// Call every bounds::tick.
  std::string tick();
  /// Counts what has been left out, and shows the last of it.
  std::string catch_up();

 private:
  std::string host_;
  std::string log_;
  std::size_t allowed_bytes_ = bounds::output_burst_bytes;
  /// While this isn't 0, all lines are left out, so that what is shown comes in whole runs.
  std::uint64_t lines_left_out_ = 0;
  /// The last of those, with their marks.
  std::string latest_;
  Duration until_early_catch_up_{0};
};

}  // namespace callsign::driver
