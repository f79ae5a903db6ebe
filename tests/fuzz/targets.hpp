// One fuzz target for each parser. A target may refuse its input with an Error; any other
// exception, a crash or a sanitizer's report is a bug.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace callsign::fuzz {

struct Target {
  const char* name;
  void (*parse)(std::string_view input);
  /// Valid inputs to start from.
  std::vector<std::string> seeds;
};

std::vector<Target> targets();

}  // namespace callsign::fuzz
