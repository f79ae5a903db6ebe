#pragma once

#include "bounds.hpp"

#include <string>
#include <string_view>

namespace callsign::driver {

/// Limits the rate at which one worker's output is shown. Each method returns the text to show.
class OutputLimit {
 public:
  /// `log` is the path where the caller writes the lines that are left out.
  OutputLimit(std::string host, std::string log) : host_(std::move(host)), log_(std::move(log)) {}

  /// Removes from `lines` as many as the limit allows, and returns each prefixed with `mark`.
  std::string admit(std::string_view mark, std::string_view& lines);
  /// Call when a task ends, since its last lines often matter most.
  std::string task_ended();
  /// Call every bounds::tick.
  std::string tick();
  /// Returns a count of the lines left out, followed by the last of them.
  std::string catch_up();

 private:
  std::string host_;
  std::string log_;
  std::size_t allowed_bytes_ = bounds::output_burst_bytes;
  /// While this is nonzero, every line is left out, so that shown lines stay consecutive.
  std::uint64_t lines_left_out_ = 0;
  /// The latest lines left out, with their prefixes.
  std::string latest_;
  Duration until_early_catch_up_{0};
};

}  // namespace callsign::driver
