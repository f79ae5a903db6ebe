#pragma once

#include "modules/task_context.hpp"
#include "text/words.hpp"

#include <memory>

namespace callsign::worker {

/// Finds the values in a line that a program has printed.
class MetricLines {
 public:
  /// Each pattern is NAME=REGEX, and the value is the regex's first group. Throws BadFile.
  explicit MetricLines(const Words& patterns);
  ~MetricLines();

  /// Parses a JSON object, allowing Python's NaN and Infinity. Empty for any other line.
  static Dict read_json(std::string_view line);
  Dict match(std::string_view line) const;

 private:
  struct Pattern;
  std::vector<Pattern> patterns_;
};

}  // namespace callsign::worker
